// Calls to systemd and logind, through sd-bus.
#pragma once

#include <systemd/sd-bus.h>

#include <memory>

#include "sys/library.hpp"

namespace gpuslot {

/// Loads libsystemd on first use. Linking it and the libraries that it needs would slow every job.
const Library& libsystemd();

/// Looks up the libsystemd function with this name, so that it can be called.
#define GPUSLOT_SD(name) libsystemd().function<decltype(name)>(#name)

using Bus = std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)>;
using BusMessage = std::unique_ptr<sd_bus_message, sd_bus_message* (*)(sd_bus_message*)>;

/// Throws if the result of an sd-bus function is an error.
void check_bus(int result, std::string_view operation);

/// Connects to the bus at an address such as "unix:path=/run/dbus/system_bus_socket".
Bus open_bus(const std::string& address);

}  // namespace gpuslot
