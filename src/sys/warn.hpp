#pragma once

#include <functional>
#include <string_view>

namespace gpuslot {

/// Writes one line to standard error, safe for a terminal.
void warn(std::string_view message);

/// The body of a main function: reports what escapes `body`, and returns the exit code.
int report_errors(const std::function<int()>& body);

}  // namespace gpuslot
