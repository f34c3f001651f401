#include "health/check.hpp"

#include <algorithm>

#include "confine/ending.hpp"
#include "health/host_status.hpp"
#include "health/marks.hpp"
#include "health/observe.hpp"
#include "health/operator_lock.hpp"
#include "health/probe.hpp"
#include "inventory/host_variables.hpp"
#include "leases/job_search.hpp"
#include "leases/ledger.hpp"
#include "leases/log.hpp"
#include "policy/subset.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

class Checker {
 public:
  Checker(const Inventory& inventory, bool named, Duration wait) : inventory_(inventory), named_(named), wait_(wait) {}

  CheckResult check(const Slot& slot) {
    const Conditions cards = check_cards(inventory_);
    for (const std::size_t gpu : slot.gpus) {
      const Condition& card = cards[gpu];
      if (card.state == State::free) continue;
      note("fault", slot, card.reason);
      return {Exit::failed, fmt::format("{}: {}", state_name(card.state), card.reason)};
    }
    if (inventory_.settings.health.probe.empty()) {
      if (!is_marked(slot)) note("recovered", slot, "");
      return {Exit::done, "ok; no probe is configured"};
    }
    try {
      return probe(slot);
    } catch (const Error& error) {
      if (error.code() != Exit::timed_out) throw;
      return {named_ ? Exit::timed_out : Exit::done, fmt::format("not probed: {}", error.what())};
    }
  }

 private:
  CheckResult probe(const Slot& slot) {
    const HealthSettings& health = inventory_.settings.health;
    Probe probe(health.probe);
    const Holder holder{.kind = HolderKind::probe,
                        .name = name_of(health.probe[0]),
                        .processes = {identify(probe.pid()), identify(getpid())}};
    FrontEnd front_end = front_end_for(table_, {});
    front_end.announce = isatty(STDERR_FILENO) != 0;
    const Needs needs{.requests = {slot.name}, .for_probe = true, .even_offline = named_};
    const Acquired held = acquire(table_, load_stored_inventory(), new_request(holder, needs, wait_), front_end);
    Environment variables = host_variables(held.inventory, held.gpus);
    variables[job_variable] = held.lease.id;
    const Duration start = uptime();
    const ProbeResult result = probe.run(
        variables, health.timeout, [&] { return !named_ && uptime() - start >= health.give_way && is_awaited(slot); });
    // The verdict goes in before the lease ends, or a waiter could slip onto a card that has just failed.
    if (result.end != ProbeResult::End::gave_way) {
      const bool passed = result.end == ProbeResult::End::passed;
      with_operator_lock([&] {
        change_marks(held.inventory, held.gpus, State::unhealthy, passed ? std::nullopt : std::optional(result.text));
        note(passed ? "recovered" : "fault", slot, result.text);
      });
    }
    // One that cannot be killed keeps the slot until it dies, so that stuck probes do not pile up.
    if (!result.still_running) table_.remove(held.lease.file);
    if (result.end == ProbeResult::End::gave_way) return {Exit::done, "not probed to the end: a job is waiting"};
    return result.end == ProbeResult::End::passed ? CheckResult{Exit::done, "ok"}
                                                  : CheckResult{Exit::failed, "unhealthy: " + result.text};
  }

  [[nodiscard]] bool is_awaited(const Slot& slot) const {
    if (is_marked(slot)) return false;  // the job could not have it anyway
    return std::ranges::any_of(table_.read_queue(table_.read()), [&](const Waiter& waiter) {
      try {
        return !waiter.paused &&
               contains(
                   inventory_.slots_of(demand_of(inventory_, waiter.needs, waiter.holder.uid).candidates(inventory_)),
                   &slot);
      } catch (const Error&) {
        return false;
      }
    });
  }

  [[nodiscard]] bool is_marked(const Slot& slot) const {
    return std::ranges::any_of(load_marks(), [&](const Mark& mark) {
      return mark.state == State::unhealthy && contains(inventory_.slots_of(marked_gpus(inventory_, mark)), &slot);
    });
  }

  /// Logs a fault or a recovery only when it is news, as a timer runs this all day.
  void note(const std::string& type, const Slot& slot, const std::string& message) const {
    std::string last = "recovered";
    for (const Event& event : earlier_) {
      if (!contains(event.slots, slot.name)) continue;
      if (event.type == "fault" || event.type == "recovered") last = event.type;
      if (event.type == "online") last = "recovered";
    }
    if (last != type) record(gpu_event(type, inventory_, slot.gpus, message));
  }

  const Inventory& inventory_;
  const bool named_;
  const Duration wait_;
  const Table table_{Table::Access::change};
  const std::vector<Event> earlier_ = read_history().events;
};

}  // namespace

Exit check_slots(const std::string& name, std::optional<Duration> wait,
                 const std::function<void(const std::string& slot, const CheckResult&)>& report) {
  const Inventory inventory = load_inventory();
  const HealthSettings& health = inventory.settings.health;
  if (health.foreign)
    publish_use(inventory, ask_libraries({inventory.gpus, inventory.offered(), health.foreign_memory}));
  end_overdue_holders();
  Table(Table::Access::change).sweep();
  report_errors([&] {
    with_operator_lock([&] { trim_ledger(inventory.settings.jobs.history); });
    return 0;
  });

  const bool named = !name.empty();
  Checker checker(inventory, named, wait.value_or(named ? inventory.settings.wait : Duration(0)));
  Exit code = Exit::done;
  for (const Slot* slot : inventory.slots_of(named ? named_gpus(inventory, {name}) : inventory.offered())) {
    const CheckResult result = checker.check(*slot);
    report(slot->name, result);
    if (code != Exit::failed && result.code != Exit::done) code = result.code;
  }
  return code;
}

}  // namespace gpuslot
