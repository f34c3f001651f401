// Whether the service runs, and how root starts it where nothing listens.
#pragma once

#include "sys/process_id.hpp"

namespace gpuslot {

constexpr const char* service_program = "gpuslot-service";
/// Its argument when a hook or a command has started it.
constexpr const char* on_demand_flag = "--on-demand";

/// What the service says of itself in paths::service_process.
struct ServiceProcess {
  ProcessId process;
  bool is_on_demand = false;  ///< it gives way to one that the operator or systemd starts
};
std::string service_process_text(const ServiceProcess& service);
/// Returns nullopt unless that process is alive.
std::optional<ServiceProcess> running_service();

bool host_has_systemd();

/// Whether this process is the root that owns gpuslot's files, which root in a rootless engine's namespace is not.
bool may_start_service();
/// For a process that must leave that to others, as the service's own children must.
void never_start_service();
/// Returns at once. The socket appears a moment later.
void start_service();

/// The command that makes the service reachable on this host.
const char* service_fix();

}  // namespace gpuslot
