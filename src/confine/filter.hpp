// The fence itself: it denies every GPU node but the allowed ones, and can grant nothing.
#pragma once

#include <vector>

#include "hardware/vendor.hpp"
#include "sys/fd.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

struct Allowed {
  std::vector<DeviceNumber> nodes;
  std::vector<unsigned> more_majors;  ///< denied like gpu_majors; the kernel chooses some majors at run time
  auto operator<=>(const Allowed&) const = default;

  [[nodiscard]] std::vector<unsigned> denied_majors() const {
    std::vector<unsigned> majors = gpu_majors();
    for (const unsigned major : more_majors) add_once(majors, major);
    return majors;
  }
};

/// Attaches a device program beside the runtime's, so that an access must pass both. The program lasts as long as the
/// cgroup. Where the host has a guard, the cgroup is then admitted, and the fence alone decides.
/// Throws Exit::never only if the kernel says that it has no device programs, or that the program of a cgroup above
/// allows no other.
void fence_cgroup_v2(const Fd& cgroup, const Allowed& allowed);
/// Returns how often the processes in and below a fenced cgroup have opened its GPUs' nodes, or nullopt if the cgroup
/// has no fence that counts opens. Needs root.
std::optional<std::uint64_t> opens_through_fence(const Fd& cgroup);

struct RuleChange {
  std::string file;  ///< devices.deny or devices.allow
  std::string rule;

  bool operator==(const RuleChange&) const = default;
};

/// Returns the writes that fence a cgroup v1 whose devices.list has this text.
std::vector<RuleChange> rule_changes(std::string_view devices_list, const Allowed& allowed);
void fence_cgroup_v1(const Fd& cgroup, const Allowed& allowed);

}  // namespace gpuslot
