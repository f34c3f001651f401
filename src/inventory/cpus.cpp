#include "inventory/compile.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

const std::string cpu_directory = "/sys/devices/system/cpu/";

CpuSet cpus_in(const std::optional<std::string>& text) { return parse_cpus(text.value_or("")).value_or(CpuSet{}); }

CpuSet keep(CpuSet cpus, const CpuSet& allowed) {
  std::erase_if(cpus, [&](unsigned cpu) { return !allowed.contains(cpu); });
  return cpus;
}

/// Groups the CPUs by core. Slots get whole cores, since two jobs on the threads of one core would slow each other.
std::vector<CpuSet> cores_of(CpuSet cpus, const HostFiles& host) {
  std::vector<CpuSet> cores;
  while (!cpus.empty()) {
    const unsigned first = *cpus.begin();
    CpuSet core =
        keep(cpus_in(host.read(fmt::format("{}cpu{}/topology/thread_siblings_list", cpu_directory, first))), cpus);
    core.insert(first);
    for (const unsigned cpu : core) cpus.erase(cpu);
    cores.push_back(std::move(core));
  }
  return cores;
}

}  // namespace

void assign_cpus(Inventory& inventory, const std::vector<std::size_t>& local, const HostFiles& host,
                 Strings& warnings) {
  const CpuSet online = cpus_in(host.read(cpu_directory + "online"));
  CpuSet spoken_for;
  for (Slot& slot : inventory.slots) {
    const CpuSet usable = keep(slot.limits.cpus, online);
    spoken_for.insert(usable.begin(), usable.end());
    if (usable == slot.limits.cpus || online.empty()) continue;
    warnings.push_back(fmt::format("slot '{}' has CPUs {}, and the host has only {}", slot.name,
                                   format_cpus(slot.limits.cpus), format_cpus(online)));
    if (!usable.empty()) slot.limits.cpus = usable;
  }

  std::map<CpuSet, std::vector<Slot*>> neighbours;
  for (const std::size_t index : local) {
    Slot& slot = inventory.slots[index];
    std::set<CpuSet> places;
    for (const std::size_t gpu : slot.gpus) {
      const CpuSet near = keep(cpus_in(inventory.gpus[gpu].local_cpus), online);
      if (!inventory.gpus[gpu].missing) places.insert(near.empty() ? online : near);
    }
    for (const CpuSet& place : places) neighbours[place].push_back(&slot);
  }
  for (const auto& [place, slots] : neighbours) {
    CpuSet rest = without(place, [&](unsigned cpu) { return spoken_for.contains(cpu); });
    const std::vector<CpuSet> cores = cores_of(rest.empty() ? place : rest, host);
    for (std::size_t turn = 0; turn < slots.size() && !cores.empty(); ++turn) {
      // With more slots than cores, each slot still gets one core.
      const std::size_t first = turn * cores.size() / slots.size();
      const std::size_t end = std::max((turn + 1) * cores.size() / slots.size(), first + 1);
      for (std::size_t core = first; core < end; ++core) {
        slots[turn]->limits.cpus.insert(cores[core].begin(), cores[core].end());
      }
    }
  }
}

}  // namespace gpuslot
