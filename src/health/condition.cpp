#include "health/condition.hpp"

#include "health/card.hpp"
#include "health/marks.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

void worsen(Condition& condition, Condition other) {
  if (other.state > condition.state) condition = std::move(other);
}

void add_foreign_use(const std::vector<Use>& uses, const IsTenant& is_tenant, std::vector<Condition>& conditions) {
  for (const Use& use : uses) {
    Condition& condition = conditions[use.gpu];
    if (contains(condition.processes, use.pid) || is_tenant(use.gpu, use.pid)) continue;
    condition.processes.push_back(use.pid);
    if (condition.state > State::foreign) continue;
    const auto name = read_proc(use.pid, "comm");
    if (!condition.reason.empty()) condition.reason += ", ";
    condition.reason += "process " + std::to_string(use.pid) + (name ? " (" + *name + ") has " : " has ") + use.what;
    condition.state = State::foreign;
    condition.unannounced = true;
  }
}

}  // namespace

std::string state_name(State state) {
  constexpr std::array names{"free", "leased", "foreign", "unhealthy", "offline", "missing"};
  return names.at(static_cast<std::size_t>(state));
}

std::vector<Condition> survey(const Inventory& inventory, const std::vector<bool>& search, const Sightings& sightings,
                              const IsTenant& is_tenant) {
  std::vector<Condition> conditions(inventory.gpus.size());
  const Marks marks = load_marks();
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    const Gpu* last = index > 0 ? &inventory.gpus[index - 1] : nullptr;
    const bool checked =
        last != nullptr && gpu.id.same_card(last->id) && gpu.witness == last->witness && !gpu.missing && !last->missing;
    conditions[index] = checked ? conditions[index - 1] : check_card(gpu);
  }
  for (const Mark& mark : marks) {
    for (const std::size_t gpu : marked_gpus(inventory, mark)) worsen(conditions[gpu], {mark.state, mark.reason});
  }
  if (inventory.settings.health.foreign) add_foreign_use(find_use(inventory, search, sightings), is_tenant, conditions);
  return conditions;
}

}  // namespace gpuslot
