#pragma once

#include <initializer_list>

namespace gpuslot {

/// Restricts this process to the named system calls, and those needed to allocate memory, throw, write and exit. Any
/// other call then fails with EPERM. Names that this architecture lacks are skipped.
void restrict_system_calls(std::initializer_list<const char*> allowed);

}  // namespace gpuslot
