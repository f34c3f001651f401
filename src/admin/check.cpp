#include "admin/check.hpp"

#include <algorithm>

#include "admin/unleased.hpp"
#include "client/acquire.hpp"
#include "faults/examination.hpp"
#include "faults/fault_log.hpp"
#include "faults/kernel_faults.hpp"
#include "faults/marking.hpp"
#include "faults/probe_record.hpp"
#include "faults/slot_probe.hpp"
#include "faults/trespass.hpp"
#include "inventory/store.hpp"
#include "leases/ledger.hpp"
#include "leases/table.hpp"
#include "leases/trespassers.hpp"
#include "observe/card.hpp"
#include "observe/observe.hpp"
#include "observe/readings.hpp"
#include "policy/subset.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

using Purpose = SlotProbing::Purpose;

class Checker {
 public:
  Checker(const Inventory& inventory, Purpose purpose, Duration wait)
      : inventory_(inventory), purpose_(purpose), named_(purpose == Purpose::named), wait_(wait) {}

  /// Counts the new records of the kernel's log, and returns the GPUs that were marked for them.
  const Selection& read_kernel_log() {
    condemned_ = log_.count(inventory_);
    return condemned_;
  }

  /// Checks the slot, and calls `mend` if the check fails.
  CheckResult check_and_recover(const Slot& slot) {
    CheckResult result = check(slot);
    return result.code == Exit::failed ? mend(slot, result) : result;
  }

  /// Runs health.recover on the slot's faulty cards where it is due, and checks the slot again if the recovery
  /// succeeds. `result` is that of the failed check.
  CheckResult mend(const Slot& slot, CheckResult result) {
    const auto recovery = recover(inventory_, slot, named_);
    if (!recovery) return result;
    result.text += "\n" + recovery->text;
    if (!recovery->succeeded) return result;
    std::erase_if(condemned_, [&](std::size_t gpu) { return contains(recovery->gpus, gpu); });
    const CheckResult again = check(slot);
    return {again.code, fmt::format("{}\n{}", result.text, again.text)};
  }

  /// Checks and probes the slot, and logs any change in its health. With `on_demand`, a sleeping card is woken for the
  /// probe even if nothing is known against it.
  CheckResult check(const Slot& slot, bool on_demand = false) {
    // The card's other slots are logged too, so that all share one event if the card has left the bus or come back.
    const Selection whole_cards =
        inventory_.find(mapped(slot.gpus, [&](std::size_t gpu) { return inventory_.gpus[gpu].id.card(); }));
    const Conditions cards = check_slots_of(inventory_, whole_cards);
    CheckResult result = judge(slot, cards, on_demand);
    log_health(inventory_, cards, whole_cards);
    return result;
  }

 private:
  CheckResult judge(const Slot& slot, const Conditions& cards, bool on_demand) {
    for (const std::size_t gpu : slot.gpus) {
      const Condition& card = cards[gpu];
      if (card.state == State::free) continue;
      return {Exit::failed, fmt::format("{}: {}", state_name(card.state), card.reason)};
    }
    const auto mark = unhealthy_mark(inventory_, slot.gpus);
    // A probe may well pass on a card whose reset has just failed, so the probe has to wait for the next round.
    if (mark && overlap(condemned_, slot.gpus) && purpose_ != Purpose::trial) return unhealthy(mark->reason);
    if (mark && (is_given_up(inventory_, slot.gpus) || !inventory_.has_probe(slot.gpus))) {
      return unhealthy(fmt::format(
          "{}\n{}, so it stays out until: sudo gpuslot online {}", mark->reason,
          inventory_.has_probe(slot.gpus) ? "the kernel has given it up" : "no probe is configured", slot.name));
    }
    if (!inventory_.has_probe(slot.gpus) || (!mark && !named_ && !on_demand && may_sleep_on(slot))) {
      return {Exit::done, inventory_.has_probe(slot.gpus) ? "ok; it sleeps, and is not woken for the probe"
                                                          : "ok; no probe is configured"};
    }
    try {
      return probe(slot);
    } catch (const Error& error) {
      const bool is_busy = error.code() == Exit::timed_out;
      if (mark && !(is_busy && is_offline(slot)))
        return unhealthy(fmt::format("{}\nnot probed: {}", mark->reason, error.what()));
      return {named_ || !is_busy ? error.code() : Exit::done, fmt::format("not probed: {}", error.what()), true};
    }
  }

  [[nodiscard]] bool is_offline(const Slot& slot) const {
    return std::ranges::any_of(load_marks(), [&](const Mark& mark) {
      return mark.state == State::offline && overlap(marked_gpus(inventory_, mark), slot.gpus);
    });
  }

  CheckResult probe(const Slot& slot) {
    Probe probe;
    SlotProbing how{purpose_};
    request::Ask ask = new_request(HolderKind::probe, {slot.name}, wait_);
    ask.name = probe_name(inventory_, slot);
    ask.even_offline = named_;
    ask.wants_news = named_ && isatty(STDERR_FILENO) != 0;
    Connection service;
    if (!stored_) stored_ = load_stored_inventory();
    const Acquired held = acquire(service, *stored_, ask, {.process = probe.pid()});
    const Duration patience = uptime() + inventory_.settings.health.give_way;
    how.give_way = [&] { return !named_ && uptime() >= patience && is_awaited(slot); };
    try {
      CheckResult result = told(slot, probe_slot(probe, held.inventory, held.gpus, held.lease, log_, how));
      end_probes_lease(held.lease, probe.is_stuck());
      return result;
    } catch (const Error&) {
      end_probes_lease(held.lease, probe.is_stuck());
      throw;
    }
  }

  CheckResult told(const Slot& slot, const SlotResult& result) {
    using End = SlotResult::End;
    const auto mark = unhealthy_mark(inventory_, slot.gpus);
    CheckResult said{Exit::done, "ok"};
    if (result.end == End::unusable)
      said.text = "the built-in probe is unusable here, and takes no card out\n" + result.text;
    if (result.end == End::misconfigured) said = {Exit::failed, result.text};
    if (result.end == End::no_result || result.end == End::put_off)
      said = {Exit::done, "not probed to the end: " + result.text, true};
    if (mark && result.end == End::faulty && !mark->by_kernel) {
      said = unhealthy(mark->reason);
    } else if (mark) {
      said = unhealthy(fmt::format("{}\n{}", mark->reason, result.end == End::faulty ? result.text : said.text));
    }
    for (const auto& line : result.notes) said.text += "\n" + line;
    return said;
  }

  static CheckResult unhealthy(const std::string& text) { return {Exit::failed, "unhealthy: " + text}; }

  /// Returns whether the slot's cards are asleep and may be left so. To wake a card every five minutes costs power, and
  /// is itself what some cards die of. A probe that the operator has configured is their choice, and so always runs.
  [[nodiscard]] bool may_sleep_on(const Slot& slot) const {
    const ProbeRecord record = load_probe_record();
    return std::ranges::all_of(slot.gpus, [&](std::size_t index) {
      const Gpu& gpu = inventory_.gpus[index];
      return read_attribute(gpu.sysfs + "/power/runtime_status") == "suspended" &&
             is_builtin(record.probe_of(inventory_.settings.health, gpu)) &&
             record.builtin_on(gpu).passed_with == versions_for(gpu);
    });
  }

  [[nodiscard]] bool is_awaited(const Slot& slot) const {
    if (unhealthy_mark(inventory_, slot.gpus)) return false;  // a waiter could not have the slot anyway
    return std::ranges::any_of(read_queue(), [&](const Waiter& waiter) {
      const auto demand = if_possible([&] { return demand_of(inventory_, waiter.needs, waiter.holder.uid); });
      return demand && !waiter.paused && contains(inventory_.slots_of(demand->candidates(inventory_)), &slot);
    });
  }

  const Inventory& inventory_;
  const Purpose purpose_;
  const bool named_;
  const Duration wait_;
  KernelLog log_;
  Selection condemned_;  ///< the GPUs that the kernel's log has marked in this round
  /// The inventory that the probes' requests start from. A request reads it again if `setup` has changed it.
  std::optional<StoredInventory> stored_;
};

/// Returns whether a probe that the slot may get has yet to show that it can pass there.
bool needs_trial(const Inventory& inventory, const Slot& slot, bool builtin_too) {
  const ProbeRecord record = load_probe_record();
  return std::ranges::any_of(slot.gpus, [&](std::size_t index) {
    const Gpu& gpu = inventory.gpus[index];
    if (check_card(gpu).state != State::free) return false;
    const BuiltinRecord own = record.builtin_on(gpu);
    return record.is_command_untried(inventory, gpu) ||
           (builtin_too && is_builtin(record.probe_of(inventory.settings.health, gpu)) &&
            own.passed_with != versions_for(gpu) && own.tried_with != versions_in_this_boot(gpu));
  });
}

}  // namespace

void try_out_probes() {
  const Inventory inventory = load_inventory();
  Checker checker(inventory, Purpose::trial, Duration(0));
  const Selection condemned = checker.read_kernel_log();
  // The operator's probe is tried on each vendor's cards first, since only then is it known which cards get the
  // built-in probe.
  for (const bool builtin_too : {false, true}) {
    for (const Slot& slot : inventory.slots) {
      const bool is_condemned = builtin_too && overlap(condemned, slot.gpus);
      if (!is_condemned && !needs_trial(inventory, slot, builtin_too)) continue;
      const CheckResult result = checker.check(slot, true);
      if (!is_condemned) continue;
      for (const auto& line : split(result.text, '\n')) warn(fmt::format("{}: {}", slot.name, line));
    }
  }
}

Exit check_slots(const std::string& name, std::optional<Duration> wait,
                 const std::function<void(const std::string& slot, const CheckResult&)>& report) {
  const Inventory inventory = load_inventory();
  const HealthSettings& health = inventory.settings.health;
  if (health.foreign)
    warn_on_error([&] {
      publish_use(inventory, ask_libraries({inventory.gpus, inventory.offered(), health.foreign_memory}));
    });
  // The guard is renewed, since a display may have been connected or removed.
  if (inventory.settings.deny_unleased)
    warn_on_error([] { with_operator_lock([] { apply_unleased(load_inventory()); }); });
  warn_on_error([&] { look_for_foreign_use(inventory, inventory.offered()); });
  sweep_trespassers();
  sync_with_service();  // restarts the service if it has died with work to do
  warn_on_error([&] { with_operator_lock([&] { trim_ledger(inventory.settings.jobs.history); }); });

  const bool named = !name.empty();
  Checker checker(inventory, named ? Purpose::named : Purpose::verdict,
                  wait.value_or(named ? inventory.settings.wait : Duration(0)));
  const Selection gpus = named ? named_gpus(inventory, {name}) : inventory.offered();
  checker.read_kernel_log();
  Checker trials(inventory, Purpose::trial, Duration(0));
  for (const Slot& slot : inventory.slots) {
    if (needs_trial(inventory, slot, false) && !unhealthy_mark(inventory, slot.gpus)) trials.check(slot);
  }
  Exit code = Exit::done;
  for (const Slot* slot : inventory.slots_of(gpus)) {
    const CheckResult result = checker.check_and_recover(*slot);
    report(slot->name, result);
    if (code != Exit::failed && result.code != Exit::done) code = result.code;
  }
  start_service_if_needed();
  return code;
}

void recheck_slots(const Inventory& inventory, const Selection& gpus) {
  Checker checker(inventory, Purpose::verdict, Duration(0));
  for (const Slot* slot : inventory.slots_of(gpus)) checker.check(*slot, true);
}

void recover_slots(const Inventory& inventory, const Selection& gpus) {
  Checker checker(inventory, Purpose::verdict, Duration(0));
  Strings mended;
  for (const Slot* slot : inventory.slots_of(gpus)) {
    if (checker.mend(*slot, {Exit::failed, ""}).code == Exit::done) mended.push_back(slot->name);
  }
  // The command has mended a whole card, whose other slots have yet to pass the probe.
  for (const Slot& slot : inventory.slots) {
    const auto is_on_mended_card = [&](std::size_t gpu) {
      return std::ranges::any_of(inventory.slots_of(inventory.find({inventory.gpus[gpu].id.card()})),
                                 [&](const Slot* other) { return contains(mended, other->name); });
    };
    if (std::ranges::any_of(slot.gpus, is_on_mended_card) && unhealthy_mark(inventory, slot.gpus)) checker.check(slot);
  }
}

Verdict examine_idle_slot(const std::string& name) {
  const Inventory inventory = load_inventory();
  const auto slot = std::ranges::find(inventory.slots, name, &Slot::name);
  if (slot == inventory.slots.end())
    throw Error(fmt::format("'{}' is no slot that you may use. See: gpuslot list", name), Exit::never);
  for (const Lease& lease : live_leases()) {
    if (!contains(inventory.slots_of(held_gpus(inventory, lease)), &*slot)) continue;
    throw Error(fmt::format("{} is held by {}. To wait for it: sudo gpuslot check {}", name, lease.describe(), name),
                Exit::timed_out);
  }
  Checker checker(inventory, Purpose::verdict, Duration(0));
  checker.read_kernel_log();
  const CheckResult result = checker.check(*slot, true);
  if (result.put_off) throw Error(fmt::format("{}: {}", name, result.text), Exit::timed_out);
  Verdict verdict;
  if (result.code == Exit::failed) {
    verdict.faults = split(result.text, '\n');
  } else {
    verdict.notes = split(result.text, '\n');
  }
  return verdict;
}

Exit check_as_member(const std::string& name,
                     const std::function<void(const std::string& slot, const CheckResult&)>& report) {
  const Inventory inventory = load_inventory();
  Exit code = Exit::done;
  for (const Slot* slot : inventory.slots_of(named_gpus(inventory, {name}))) {
    const Reply reply =
        Connection().call(request::CheckSlot{slot->name}, {}, 2 * time_for_verdict(inventory, slot->gpus.size()));
    const Verdict verdict = parse_verdict(std::get<reply::Findings>(reply).verdict);
    if (verdict.is_faulty()) code = Exit::failed;
    report(slot->name, {verdict.is_faulty() ? Exit::failed : Exit::done, join(verdict.lines(), "\n")});
  }
  return code;
}

}  // namespace gpuslot
