#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Returns the command of a holder or a waiter, or "" if that is not known. The owner and root get the whole command,
/// quoted for a shell. Other users get only the program's name.
std::string command_of(const Lease& lease);
std::string command_of(const Waiter& waiter);

}  // namespace gpuslot
