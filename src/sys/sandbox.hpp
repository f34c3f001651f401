#pragma once

#include <initializer_list>

namespace gpuslot {

/// From here on this process may only make the named system calls, and those that it takes to allocate memory,
/// throw, write and exit. Any other fails with EPERM. Names that this architecture lacks are skipped.
void restrict_system_calls(std::initializer_list<const char*> allowed);

}  // namespace gpuslot
