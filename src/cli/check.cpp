#include <algorithm>

#include "cli/job.hpp"
#include "cli/output.hpp"
#include "health/card.hpp"
#include "health/marks.hpp"
#include "health/nvml.hpp"
#include "health/probe.hpp"
#include "inventory/store.hpp"
#include "leases/confinement.hpp"
#include "leases/overview.hpp"
#include "setup/folders.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

struct Outcome {
  Exit code;
  std::string text;
};

class Checker {
 public:
  Checker(const Inventory& inventory, bool named, Duration wait) : inventory_(inventory), named_(named), wait_(wait) {}

  Outcome check(const Slot& slot) {
    for (const std::size_t gpu : slot.gpus) {
      const Condition card = check_card(inventory_.gpus[gpu]);
      if (card.state == State::free) continue;
      note("fault", slot, card.reason);
      return {Exit::failed, state_name(card.state) + ": " + card.reason};
    }
    if (inventory_.settings.health.probe.empty()) {
      if (!is_marked(slot)) note("recovered", slot, "");
      return {Exit::done, "ok; no probe is configured"};
    }
    try {
      return probe(slot);
    } catch (const Error& error) {
      if (error.code() != Exit::timed_out) throw;
      return {named_ ? Exit::timed_out : Exit::done, std::string("not probed: ") + error.what()};
    }
  }

 private:
  Outcome probe(const Slot& slot) {
    const HealthSettings& health = inventory_.settings.health;
    Probe probe(health.probe);
    Wish wish{.claim = new_claim(Kind::probe, {slot.name}, {identify(probe.pid()), identify(getpid())}),
              .wait = wait_,
              .before_waiting = tell_terminal_of_wait,
              .even_offline = named_};
    wish.claim.name = name_of(health.probe[0]);
    Sleeper sleeper;
    Lease lease = acquire(table_, sleeper, load_inventory(), wish);
    const Duration start = uptime();
    const ProbeResult result = probe.run(job_variables(lease), health.timeout, [&] {
      return !named_ && uptime() - start >= health.give_way && is_awaited(slot);
    });
    // The verdict goes in before the lease ends, or a waiter could slip onto a card that has just failed.
    if (result.end != ProbeResult::End::gave_way) {
      const bool passed = result.end == ProbeResult::End::passed;
      const Fd lock = lock_as_operator("check");
      change_marks(lease.inventory, lease.gpus, State::unhealthy, passed ? std::nullopt : std::optional(result.text));
      note(passed ? "recovered" : "fault", slot, result.text);
    }
    if (result.still_running) {
      const auto lock = table_.lock();
      lease.claim.processes.pop_back();  // it keeps the slot until it dies, so that stuck probes do not pile up
      table_.store(lease.claim);
    } else {
      table_.remove(lease.claim);
    }
    if (result.end == ProbeResult::End::gave_way) return {Exit::done, "not probed to the end: a job is waiting"};
    return result.end == ProbeResult::End::passed ? Outcome{Exit::done, "ok"}
                                                  : Outcome{Exit::failed, "unhealthy: " + result.text};
  }

  [[nodiscard]] bool is_awaited(const Slot& slot) const {
    if (is_marked(slot)) return false;  // the job could not have it anyway
    return std::ranges::any_of(table_.read().queue, [&](const Claim& waiter) {
      try {
        return contains(inventory_.slots_of(demand_of(inventory_, waiter).candidates(inventory_)), &slot);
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

int check_health(const std::string& slot, std::optional<Duration> wait) {
  lock_as_operator(std::string(trim("check " + slot)));
  const Inventory inventory = load_inventory();
  if (inventory.settings.health.foreign) publish_use(inventory, ask_nvml(inventory));
  const Table table(Table::Access::change);
  table.sweep(table.read());

  const bool named = !slot.empty();
  Checker checker(inventory, named, wait.value_or(named ? inventory.settings.wait : Duration(0)));
  Exit code = Exit::done;
  for (const Slot* each : inventory.slots_of(named ? named_gpus(inventory, {slot}) : inventory.offered())) {
    const Outcome outcome = checker.check(*each);
    for (const auto& line : split(outcome.text, '\n')) print(each->name + ": " + printable(line) + "\n");
    if (code != Exit::failed && outcome.code != Exit::done) code = outcome.code;
  }
  return static_cast<int>(code);
}

}  // namespace gpuslot::cli
