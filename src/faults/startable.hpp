#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// The PATH that systemd gives a service.
constexpr const char* service_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What is sure to keep root from starting the command, or "". It runs nothing of the command.
std::string why_not_startable(const Strings& command, const std::string& path = service_path);

/// The same for each command of the configuration, as sentences.
Strings unstartable_commands(const HealthSettings& health);

}  // namespace gpuslot
