#include <sys/socket.h>

#include <cerrno>

#include "doctor/examine.hpp"
#include "faults/probe.hpp"
#include "sys/file.hpp"
#include "sys/local_socket.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

void examine_health(const Inventory& inventory, Findings& findings) {
  if (inventory.slots.empty()) return;
  const HealthSettings& health = inventory.settings.health;
  for (const auto& error : unstartable_commands(health)) findings.push_back({error, config_fix});
  if (health.probe.empty() && !without_vfio(inventory).slots.empty()) {
    findings.push_back(
        {"health.probe is not set, so a hung card that still answers on the bus stays in use, and its jobs fail",
         config_fix, false});
  }
  // Who may not connect is not in the group, which is a finding of its own.
  if (!connect_to(paths::health_socket, SOCK_STREAM, std::chrono::seconds(5)) && errno != EACCES) {
    findings.push_back(
        {"the health service is not listening. Jobs of users other than root get no probe before or after them and "
         "none of the kernel's "
         "messages, so a hung card fails jobs until `gpuslot check` finds it idle",
         exists("/run/systemd/system") ? "sudo systemctl start gpuslot-health.socket"
                                       : "sudo -b gpuslot health-service",
         false});
  }
}

}  // namespace gpuslot
