#pragma once

#include <functional>

#include "sys/text.hpp"

namespace gpuslot::cli {

/// `eval "$(gpuslot acquire)"` sees no exit code, only output. So where these arguments ask for lines for a shell, a
/// failure of `body`, or a signal that ends it, prints a line that fails with the same code.
int with_shell_failure(const Strings& arguments, const std::function<int()>& body);

}  // namespace gpuslot::cli
