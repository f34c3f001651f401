#pragma once

#include <functional>

#include "sys/text.hpp"

namespace gpuslot::cli {

void print(std::string_view text);
/// Made safe for a terminal.
inline void print_line(std::string_view text) { print(printable(text) + "\n"); }
/// To standard output if the path is empty or "-".
void print_to(const std::string& path, std::string_view text);

enum class Colour { none = 0, red = 31, green = 32, yellow = 33, blue = 34 };
/// Plain unless standard output is a terminal and NO_COLOR is unset.
std::string paint(const std::string& text, Colour colour);

/// `eval "$(gpuslot acquire)"` sees no exit code, only output. So where these arguments ask for lines for a shell, a
/// failure of `body`, or a signal that ends it, prints a line that fails with the same code.
int with_shell_failure(const Strings& arguments, const std::function<int()>& body);

}  // namespace gpuslot::cli
