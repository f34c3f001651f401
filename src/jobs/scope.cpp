#include "jobs/scope.hpp"

#include <poll.h>

#include "confine/cgroup.hpp"
#include "jobs/system_bus.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"

namespace gpuslot {
namespace {

/// Adds the property AllowedCPUs, which has a bit for each CPU.
void append_cpus(sd_bus_message* call, const CpuSet& cpus) {
  constexpr std::string_view operation = "describe the scope's CPUs";
  std::vector<std::uint8_t> mask(*cpus.rbegin() / 8 + 1);
  for (const unsigned cpu : cpus) mask[cpu / 8] |= static_cast<std::uint8_t>(1U << cpu % 8);
  check_bus(GPUSLOT_SD(sd_bus_message_open_container)(call, 'r', "sv"), operation);
  check_bus(GPUSLOT_SD(sd_bus_message_append)(call, "s", "AllowedCPUs"), operation);
  check_bus(GPUSLOT_SD(sd_bus_message_open_container)(call, 'v', "ay"), operation);
  check_bus(GPUSLOT_SD(sd_bus_message_append_array)(call, 'y', mask.data(), mask.size()), operation);
  check_bus(GPUSLOT_SD(sd_bus_message_close_container)(call), operation);
  check_bus(GPUSLOT_SD(sd_bus_message_close_container)(call), operation);
}

void ask_for_scope(const std::string& scope, pid_t command, const Limits& limits) {
  constexpr std::string_view operation = "ask systemd for a scope";
  const Bus bus = open_bus(systemd_bus());
  sd_bus_message* call = nullptr;
  check_bus(GPUSLOT_SD(sd_bus_message_new_method_call)(bus.get(), &call, "org.freedesktop.systemd1",
                                                       "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
                                                       "StartTransientUnit"),
            operation);
  const BusMessage owner(call, GPUSLOT_SD(sd_bus_message_unref));
  const auto append = GPUSLOT_SD(sd_bus_message_append);
  check_bus(append(call, "ss", scope.c_str(), "fail"), operation);
  check_bus(GPUSLOT_SD(sd_bus_message_open_container)(call, 'a', "(sv)"), operation);
  check_bus(append(call, "(sv)", "PIDs", "au", 1, static_cast<std::uint32_t>(command)), operation);
  check_bus(append(call, "(sv)", "Delegate", "b", 1), operation);
  check_bus(append(call, "(sv)", "CollectMode", "s", "inactive-or-failed"), operation);
  // Limits that systemd knows of survive its reloads.
  if (limits.memory != 0) check_bus(append(call, "(sv)", "MemoryMax", "t", std::uint64_t{limits.memory}), operation);
  if (!limits.cpus.empty()) append_cpus(call, limits.cpus);
  check_bus(GPUSLOT_SD(sd_bus_message_close_container)(call), operation);
  check_bus(append(call, "a(sa(sv))", 0), operation);
  check_bus(GPUSLOT_SD(sd_bus_call)(bus.get(), call, 0, nullptr, nullptr), operation);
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

void start_scope(const std::string& scope, pid_t command, const Limits& limits) {
  ask_for_scope(scope, command, limits);
  for (const Duration deadline = uptime() + std::chrono::seconds(30); !cgroup_path_of(command, "").ends_with(scope);
       poll(nullptr, 0, 2)) {
    if (uptime() > deadline)
      throw Error(fmt::format("systemd has made no scope for the job. See: journalctl{} -u {}",
                              geteuid() == 0 ? "" : " --user", scope));
  }
}

}  // namespace gpuslot
