// cgroup v1 has no filters to stack: it has a default, and a list of exceptions that only an exact match can remove.
#include "confine/filter.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"

namespace gpuslot {
namespace {

constexpr const char* deny = "devices.deny";
constexpr const char* allow = "devices.allow";

/// Returns the writes that fence a cgroup which allows every device by default. A wildcard denial there can have no
/// exceptions, so where a major has an allowed node, each other minor is denied by itself.
std::vector<RuleChange> deny_all_others(const Allowed& allowed) {
  std::vector<RuleChange> changes;
  for (const unsigned major : allowed.denied_majors()) {
    if (std::ranges::find(allowed.nodes, major, &DeviceNumber::major) == allowed.nodes.end()) {
      changes.push_back({deny, fmt::format("c {}:* rwm", major)});
      continue;
    }
    // A major that the kernel chooses serves partitions: up to 135 minors for each of 32 cards.
    unsigned minors = 4400;
    if (major == drm_major) {
      minors = 1024;
    } else if (contains(gpu_majors(), major)) {
      minors = 256;
    }
    for (DeviceNumber device{major, 0}; device.minor < minors; ++device.minor) {
      if (!contains(allowed.nodes, device)) changes.push_back({deny, fmt::format("c {} rwm", device.str())});
    }
  }
  return changes;
}

}  // namespace

std::vector<RuleChange> rule_changes(std::string_view devices_list, const Allowed& allowed) {
  if (devices_list.starts_with("a ")) return deny_all_others(allowed);
  std::vector<RuleChange> changes;
  for (const auto& rule : split(trim(devices_list), '\n')) {
    const Strings words = split(rule, ' ');
    if (words.size() != 3 || words[1].empty() || words[0] != "c" || words[2] == "m") continue;
    const Strings numbers = split(words[1], ':');
    if (numbers.at(0) == "*") {
      throw Error(fmt::format("the device rule '{}' cannot be fenced on cgroup v1", rule), "name its major number");
    }
    const unsigned major = parse_number<unsigned>(numbers[0]).value_or(0);
    const auto exact = DeviceNumber::parse(words[1]);
    if (!contains(allowed.denied_majors(), major) || (exact && contains(allowed.nodes, *exact))) continue;
    changes.push_back({deny, rule});
    for (const DeviceNumber& device : allowed.nodes) {
      if (!exact && device.major == major) changes.push_back({allow, fmt::format("c {} {}", device.str(), words[2])});
    }
  }
  return changes;
}

void fence_cgroup_v1(const Fd& cgroup, const Allowed& allowed) {
  const std::string list = read_all(open_at(cgroup.get(), "devices.list", O_RDONLY).get(), "devices.list", mebibyte);
  for (const RuleChange& change : rule_changes(list, allowed)) write_attribute(cgroup.get(), change.file, change.rule);
}

}  // namespace gpuslot
