#include "observe/observe.hpp"

#include "confine/membership.hpp"
#include "leases/last_holders.hpp"
#include "observe/card.hpp"
#include "observe/gpu_memory.hpp"
#include "observe/marks.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// Returns the uses that no lease covers. The leases are read after the use was seen, and the process is looked at
/// last. So neither a job that has just started nor one that has just ended is taken for foreign use.
std::vector<GpuUse> keep_foreign(std::vector<GpuUse> uses, const Inventory& inventory) {
  if (uses.empty()) return uses;
  const Leases leases = live_leases();
  std::erase_if(uses, [&](const GpuUse& use) {
    const auto covers_it = [&](const Lease& lease) {
      return contains(held_gpus(inventory, lease), use.gpu) && runs_under(lease, use.pid);
    };
    return std::ranges::any_of(leases, covers_it) || has_finished(use.pid);
  });
  return uses;
}

/// Adds a state to a condition. The condition keeps the more serious of the two states, with that state's reason first.
/// The other state and its reason follow on a line of their own.
void add_state(Condition& condition, State state, const std::string& reason) {
  std::pair<State, std::string> lesser{state, reason};
  if (state > condition.state) {
    std::swap(lesser.first, condition.state);
    std::swap(lesser.second, condition.reason);
  }
  if (lesser.first == State::free) return;
  condition.reason += fmt::format("{}also {}{}{}", condition.reason.empty() ? "" : "\n", state_name(lesser.first),
                                  lesser.second.empty() ? "" : ": ", lesser.second);
}

void add_foreign_use(Condition& condition, const GpuUse& use) {
  if (contains(condition.foreign_processes, use.pid)) return;
  condition.foreign_processes.push_back(use.pid);
  condition.ends_silently = true;
  const auto name = read_proc(use.pid, "comm");
  const std::string text =
      fmt::format("process {}{} has {}", use.pid, name ? fmt::format(" ({})", *name) : "", use.what);
  if (condition.foreign_processes.size() > 1) {
    condition.reason += ", " + text;
  } else {
    add_state(condition, State::foreign, text);
  }
}

/// Makes the quick checks of the GPUs that `is_wanted` accepts, and takes the others for free.
Conditions check_wanted(const Inventory& inventory, const IsStuck& is_stuck,
                        const std::function<bool(std::size_t)>& is_wanted) {
  Conditions conditions(inventory.gpus.size());
  const Gpu* last = nullptr;
  for (std::size_t index = 0; index < conditions.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (!is_wanted(index)) {
      last = nullptr;
      continue;
    }
    const bool same_checks = last != nullptr && gpu.id.same_card(last->id) &&
                             gpu.presence_file == last->presence_file && !gpu.missing && !last->missing;
    if (is_stuck && is_stuck(index)) {
      conditions[index] = {State::unhealthy, "reading its state in sysfs hangs", true};
    } else {
      conditions[index] = same_checks ? conditions[index - 1] : check_card(gpu);
    }
    last = &gpu;
  }
  check_layouts(inventory, conditions);
  return conditions;
}

}  // namespace

Conditions check_cards(const Inventory& inventory, const IsStuck& is_stuck) {
  return check_wanted(inventory, is_stuck, [](std::size_t /*gpu*/) { return true; });
}

Conditions check_slots_of(const Inventory& inventory, const Selection& gpus) {
  Selection wanted = gpus;
  for (const Slot* slot : inventory.slots_of(gpus)) std::ranges::copy(slot->gpus, std::back_inserter(wanted));
  return check_wanted(inventory, {}, [&](std::size_t gpu) { return contains(wanted, gpu); });
}

Conditions observe_conditions(const Inventory& inventory, const Selection& wanted, const UseSearch& search,
                              const IsStuck& is_stuck) {
  // The slow search for foreign use comes first, so that the other facts are fresh on return.
  VendorUsage usage;
  const std::vector<GpuUse> foreign = keep_foreign(
      find_use(inventory, inventory.settings.health.foreign ? wanted : Selection{}, search, usage), inventory);
  Conditions conditions = check_cards(inventory, is_stuck);
  for (const std::size_t gpu : usage.split) conditions[gpu] = split_another_way();
  for (Condition& each : conditions) each.fails_checks = each.state != State::free && !each.needs_setup;
  for (const Mark& mark : load_marks()) {
    for (const std::size_t gpu : marked_gpus(inventory, mark)) {
      if (mark.state > conditions[gpu].state) {
        conditions[gpu].ends_silently = false;
        conditions[gpu].is_outage = mark.is_outage;
      }
      if (mark.state >= conditions[gpu].state) conditions[gpu].since = mark.first;
      add_state(conditions[gpu], mark.state, mark.reason);
    }
  }
  for (const auto& [gpu, reason] : drain_reasons(inventory)) {
    add_state(conditions[gpu], State::drained, reason);
    conditions[gpu].drained = true;
  }
  if (search.wants_memory) add_memory_facts(inventory, wanted, usage, conditions);
  for (const GpuUse& use : foreign) add_foreign_use(conditions[use.gpu], use);
  const std::vector<LastHolder> last =
      attempt("read the last holders", [&] { return last_holders(inventory); }).value_or(std::vector<LastHolder>());
  for (std::size_t gpu = 0; gpu < last.size(); ++gpu) conditions[gpu].last_failure = last[gpu].failed;
  return conditions;
}

}  // namespace gpuslot
