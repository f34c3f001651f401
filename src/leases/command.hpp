#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// What it runs: for its owner and root the whole command, quoted for a shell, and for others the program's name.
/// "" if that is not known.
std::string command_of(const Lease& lease);
std::string command_of(const Waiter& waiter);

}  // namespace gpuslot
