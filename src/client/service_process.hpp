// Whether the service runs, and how root starts it where nothing listens.
#pragma once

#include "sys/process_id.hpp"

namespace gpuslot {

constexpr const char* service_program = "gpuslot-service";
/// The argument that the service gets when a hook or a command starts it.
constexpr const char* on_demand_flag = "--on-demand";

/// What the service says of itself in paths::service_process.
struct ServiceProcess {
  ProcessId process;
  bool is_on_demand = false;  ///< such a service gives way to one that the operator or systemd starts
};
std::string service_process_text(const ServiceProcess& service);
/// Returns what the service has stored about itself, or nullopt if its process is not alive.
std::optional<ServiceProcess> running_service();

bool host_has_systemd();

/// Returns whether this process may start the service. It must be the root that owns gpuslot's files, which root in a
/// rootless engine's user namespace is not.
bool may_start_service();
/// Forbids this process to start the service. The service's own children call it.
void never_start_service();
/// Starts the service without waiting for it. The socket appears a moment later.
void start_service();

/// Returns the command that makes the service reachable on this host.
const char* service_fix();

}  // namespace gpuslot
