#include "confine/limits.hpp"

#include <algorithm>

#include "confine/cgroup.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Reads one of a controller's files. Throws if the file is missing, which means that the controller is not enabled.
std::string read_limit(const Cgroup& cgroup, const std::string& controller, const std::string& file) {
  const auto text = read_attribute(file, cgroup.directory.get());
  if (!text) {
    throw Error(fmt::format("the slot's limits need the {} controller, which is not delegated to '{}'", controller,
                            cgroup.path),
                controllers_fix(host_uid()));
  }
  return *text;
}

CpuSet read_cpus(const Cgroup& cgroup, const std::string& file) {
  return parse_cpus(read_limit(cgroup, "cpuset", file)).value_or(CpuSet{});
}

}  // namespace

Limits tighten(const Limits& slot, const Limits& own) {
  Limits both = slot;
  if (own.memory != 0 && own.memory < both.memory) both.memory = own.memory;
  if (!own.cpus.empty()) std::erase_if(both.cpus, [&](unsigned cpu) { return !own.cpus.contains(cpu); });
  if (both.cpus.empty() && !slot.cpus.empty()) {
    throw Error(fmt::format("the slot has CPUs {}, and the holder may only use {}", format_cpus(slot.cpus),
                            format_cpus(own.cpus)),
                "allow it one of the slot's, or change the slot's 'cpus'", Exit::never);
  }
  return both;
}

void apply_limits(pid_t container, const Limits& limits) {
  if (!limits.cpus.empty()) {
    const Cgroup cgroup = own_cgroup_of(container, "cpuset", host_uid());
    const CpuSet own = read_cpus(cgroup, host_has_cgroup_v2() ? "cpuset.cpus.effective" : "cpuset.cpus");
    write_attribute(cgroup.directory.get(), "cpuset.cpus", format_cpus(tighten(limits, {.cpus = own}).cpus));
  }
  if (limits.memory != 0) {
    const Cgroup cgroup = own_cgroup_of(container, "memory", host_uid());
    const std::string file = host_has_cgroup_v2() ? "memory.max" : "memory.limit_in_bytes";
    const auto own = parse_number<std::uint64_t>(read_limit(cgroup, "memory", file)).value_or(0);
    write_attribute(cgroup.directory.get(), file, std::to_string(tighten(limits, {.memory = own}).memory));
  }
}

Strings controllers_needed(const Inventory& inventory) {
  Strings needed;
  for (const Slot& slot : inventory.slots) {
    if (!slot.limits.cpus.empty()) add_once(needed, "cpuset");
    if (slot.limits.memory != 0) add_once(needed, "memory");
  }
  return needed;
}

std::string controllers_fix(uid_t user) {
  return fmt::format(
      "sudo mkdir -p /etc/systemd/system/user@.service.d && printf '[Service]\\nDelegate=cpu cpuset memory pids\\n' | "
      "sudo tee /etc/systemd/system/user@.service.d/gpuslot.conf && sudo systemctl daemon-reload && sudo systemctl "
      "restart user@{}.service",
      user);
}

}  // namespace gpuslot
