#include "admin/check.hpp"

#include <algorithm>

#include "faults/examination.hpp"
#include "faults/kernel_faults.hpp"
#include "faults/marking.hpp"
#include "faults/probe.hpp"
#include "grants/acquire.hpp"
#include "leases/ledger.hpp"
#include "leases/log.hpp"
#include "monitor/end.hpp"
#include "monitor/termination.hpp"
#include "observe/observe.hpp"
#include "observe/readings.hpp"
#include "policy/subset.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

class Checker {
 public:
  Checker(const Inventory& inventory, bool named, Duration wait) : inventory_(inventory), named_(named), wait_(wait) {}

  void read_kernel_log(const Selection& gpus) {
    condemned_ = KernelLog().mark_faults(inventory_, gpus);
    for (const Slot* slot : inventory_.slots_of(condemned_))
      note("fault", *slot, unhealthy_mark(inventory_, slot->gpus).value_or(""));
  }

  /// Runs health.recover on the slot's faulty cards where it is due, and checks the slot again.
  CheckResult check_and_recover(const Slot& slot) {
    CheckResult result = check(slot);
    const auto recovery = result.code == Exit::failed ? recover(inventory_, slot, named_) : std::nullopt;
    if (!recovery) return result;
    result.text += "\n" + recovery->text;
    if (!recovery->succeeded) return result;
    std::erase_if(condemned_, [&](std::size_t gpu) { return contains(recovery->gpus, gpu); });
    const CheckResult again = check(slot);
    return {again.code, fmt::format("{}\n{}", result.text, again.text)};
  }

  CheckResult check(const Slot& slot) {
    const Conditions cards = check_cards(inventory_);
    for (const std::size_t gpu : slot.gpus) {
      const Condition& card = cards[gpu];
      if (card.state == State::free) continue;
      note("fault", slot, card.reason);
      return {Exit::failed, fmt::format("{}: {}", state_name(card.state), card.reason)};
    }
    const auto mark = unhealthy_mark(inventory_, slot.gpus);
    // A probe may well pass on a card whose reset has just failed, so it has to wait for the next round.
    if (mark && overlap(condemned_, slot.gpus)) return {Exit::failed, "unhealthy: " + *mark};
    if (inventory_.probe_of(slot).empty()) {
      if (mark)
        return {Exit::failed,
                fmt::format("unhealthy: {}\nno probe is configured, so it stays out until: sudo gpuslot online {}",
                            *mark, slot.name)};
      note("recovered", slot, "");
      return {Exit::done, "ok; no probe is configured"};
    }
    try {
      return probe(slot);
    } catch (const Error& error) {
      if (error.code() != Exit::timed_out) throw;
      return {named_ ? Exit::timed_out : Exit::done, fmt::format("not probed: {}", error.what()), true};
    }
  }

 private:
  CheckResult probe(const Slot& slot) {
    const HealthSettings& health = inventory_.settings.health;
    Probe probe(inventory_.probe_of(slot));
    const FrontEnd front_end{.announce = isatty(STDERR_FILENO) != 0};
    const Needs needs{.requests = {slot.name}, .for_probe = true, .even_offline = named_};
    const Acquired held =
        acquire(table_, load_stored_inventory(), new_request(probe.holder(), needs, wait_), front_end);
    const Duration start = uptime();
    const ProbeResult result = probe.run(held.inventory, held.gpus, held.lease, health.timeout, [&] {
      return !named_ && uptime() - start >= health.give_way && is_awaited(slot);
    });
    // The verdict goes in before the lease ends, or a waiter could slip onto a card that has just failed.
    if (result.end == ProbeResult::End::passed || result.end == ProbeResult::End::failed) {
      const bool passed = result.end == ProbeResult::End::passed;
      with_operator_lock([&] {
        change_marks(held.inventory, held.gpus, State::unhealthy, passed ? std::nullopt : std::optional(result.text));
        note(passed ? "recovered" : "fault", slot, result.text);
      });
    }
    // One that cannot be killed keeps the slot until it dies, so that stuck probes do not pile up.
    if (!result.still_running) table_.remove(held.lease.file);
    if (result.end == ProbeResult::End::not_started) return {Exit::failed, result.text};
    if (result.end == ProbeResult::End::gave_way) return {Exit::done, "not probed to the end: a job is waiting", true};
    return result.end == ProbeResult::End::passed ? CheckResult{Exit::done, "ok"}
                                                  : CheckResult{Exit::failed, "unhealthy: " + result.text};
  }

  [[nodiscard]] bool is_awaited(const Slot& slot) const {
    if (unhealthy_mark(inventory_, slot.gpus)) return false;  // the job could not have it anyway
    return std::ranges::any_of(table_.read_queue(table_.read()), [&](const Waiter& waiter) {
      const auto demand = attempt([&] { return demand_of(inventory_, waiter.needs, waiter.holder.uid); });
      return demand && !waiter.paused && contains(inventory_.slots_of(demand->candidates(inventory_)), &slot);
    });
  }

  /// Logs a fault or a recovery only when it is news, as a timer runs this all day.
  void note(const std::string& type, const Slot& slot, const std::string& message) {
    std::string last = "recovered";
    for (const Event& event : earlier_) {
      if (!contains(event.slots, slot.name)) continue;
      if (event.type == "fault" || event.type == "recovered") last = event.type;
      if (event.type == "online") last = "recovered";
    }
    if (last != type) record(earlier_.emplace_back(gpu_event(type, inventory_, slot.gpus, message)));
  }

  const Inventory& inventory_;
  const bool named_;
  const Duration wait_;
  const Table table_{Table::Access::change};
  std::vector<Event> earlier_ = read_history().events;
  Selection condemned_;  ///< by the kernel's log, in this round
};

}  // namespace

Exit check_slots(const std::string& name, std::optional<Duration> wait,
                 const std::function<void(const std::string& slot, const CheckResult&)>& report) {
  const Inventory inventory = load_inventory();
  const HealthSettings& health = inventory.settings.health;
  if (health.foreign)
    publish_use(inventory, ask_libraries({inventory.gpus, inventory.offered(), health.foreign_memory}));
  terminate_overdue_holders();
  const Table table(Table::Access::change);
  const TableContents contents = table.read();
  end_abandoned(inventory, contents.leases);
  sweep(contents.ended);
  table.sweep_queue(contents);
  warn_on_error([&] { with_operator_lock([&] { trim_ledger(inventory.settings.jobs.history); }); });

  const bool named = !name.empty();
  Checker checker(inventory, named, wait.value_or(named ? inventory.settings.wait : Duration(0)));
  const Selection gpus = named ? named_gpus(inventory, {name}) : inventory.offered();
  checker.read_kernel_log(gpus);
  Exit code = Exit::done;
  for (const Slot* slot : inventory.slots_of(gpus)) {
    const CheckResult result = checker.check_and_recover(*slot);
    report(slot->name, result);
    if (code != Exit::failed && result.code != Exit::done) code = result.code;
  }
  return code;
}

Verdict examine_idle_slot(const std::string& name, uid_t user) {
  const Inventory inventory = load_inventory();
  const auto slot = std::ranges::find(inventory.slots, name, &Slot::name);
  if (slot == inventory.slots.end() || !slot->admits(user))
    throw Error(fmt::format("'{}' is no slot that you may use. See: gpuslot list", name), Exit::never);
  for (const Lease& lease : live_leases()) {
    if (!contains(inventory.slots_of(held_gpus(inventory, lease)), &*slot)) continue;
    throw Error(fmt::format("{} is held by {}. To wait for it: sudo gpuslot check {}", name, lease.describe(), name),
                Exit::timed_out);
  }
  Checker checker(inventory, false, Duration(0));
  checker.read_kernel_log(slot->gpus);
  const CheckResult result = checker.check(*slot);
  if (result.put_off) throw Error(fmt::format("{}: {}", name, result.text), Exit::timed_out);
  Verdict verdict;
  (result.code == Exit::failed ? verdict.faults : verdict.notes) = split(result.text, '\n');
  return verdict;
}

Exit check_as_member(const std::string& name,
                     const std::function<void(const std::string& slot, const CheckResult&)>& report) {
  const Inventory inventory = load_inventory();
  Exit code = Exit::done;
  for (const Slot* slot : inventory.slots_of(named_gpus(inventory, {name}))) {
    const auto verdict = ask_health_service({Examination::idle, slot->name},
                                            std::chrono::seconds(20) + inventory.settings.health.time_to_probe(1));
    if (!verdict)
      throw Error("only root can do this, or a member of the group gpuslot through the health service",
                  fmt::format("sudo gpuslot check {}", name));
    if (verdict->is_faulty()) code = Exit::failed;
    report(slot->name, {code, join(verdict->lines(), "\n")});
  }
  return code;
}

}  // namespace gpuslot
