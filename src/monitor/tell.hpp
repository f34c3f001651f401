#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Writes a line to the standard error of a holder's main process, or else of its first leftover. The line is lost if
/// that is out of reach or full. It never throws, and takes half a second at most.
void tell_holder(const Lease& lease, const std::string& message);

}  // namespace gpuslot
