#include "confine/scope.hpp"

#include <poll.h>

#include "confine/cgroup.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// The bits of systemd's AllowedCPUs, as busctl takes an array of bytes.
Strings cpu_mask(const CpuSet& cpus) {
  std::vector<unsigned> bytes(*cpus.rbegin() / 8 + 1);
  for (const unsigned cpu : cpus) bytes[cpu / 8] |= 1U << cpu % 8;
  Strings words = mapped(bytes, [](unsigned byte) { return std::to_string(byte); });
  words.insert(words.begin(), {"AllowedCPUs", "ay", std::to_string(bytes.size())});
  return words;
}

}  // namespace

bool is_our_cgroup(const std::string& cgroup) {
  const auto owner = owner_of(cgroup_directory(cgroup));
  return owner == geteuid() || (owner && geteuid() == 0);
}

std::string systemd_bus() {
  const std::string socket =
      geteuid() == 0 ? "/run/dbus/system_bus_socket" : fmt::format("/run/user/{}/bus", geteuid());
  const bool runs = exists("/run/systemd/system") && (geteuid() == 0 || is_our_cgroup(user_manager_cgroup(geteuid())));
  return runs && exists(socket) ? "unix:path=" + socket : "";
}

// Through busctl, as loading libsystemd would slow every other job too.
void start_scope(const std::string& scope, pid_t command, const Limits& limits) {
  std::vector<Strings> properties{{"PIDs", "au", "1", std::to_string(command)},
                                  {"Delegate", "b", "true"},
                                  {"CollectMode", "s", "inactive-or-failed"}};
  // Limits that systemd knows of survive its reloads.
  if (limits.memory != 0) properties.push_back({"MemoryMax", "t", std::to_string(limits.memory)});
  if (!limits.cpus.empty()) properties.push_back(cpu_mask(limits.cpus));
  Strings call{"busctl",
               "--address=" + systemd_bus(),
               "call",
               "org.freedesktop.systemd1",
               "/org/freedesktop/systemd1",
               "org.freedesktop.systemd1.Manager",
               "StartTransientUnit",
               "ssa(sv)a(sa(sv))",
               scope,
               "fail",
               std::to_string(properties.size())};
  for (const Strings& property : properties) call.insert(call.end(), property.begin(), property.end());
  call.emplace_back("0");
  const Duration deadline = uptime() + std::chrono::seconds(30);
  for (const bool asked = output_of(call).has_value(); !cgroup_path_of(command, "").ends_with(scope);
       poll(nullptr, 0, 2)) {
    if (!asked || uptime() > deadline)
      throw Error(fmt::format("systemd has made no scope for the job. See: journalctl{} -u {}",
                              geteuid() == 0 ? "" : " --user", scope));
  }
}

}  // namespace gpuslot
