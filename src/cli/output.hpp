#pragma once

#include <functional>

#include "sys/text.hpp"

namespace gpuslot::cli {

void print(std::string_view text);
/// Prints the text, made safe for a terminal, and a newline.
inline void print_line(std::string_view text) { print(printable(text) + "\n"); }
/// Writes the text to the file at `path`, or to standard output if `path` is empty or "-".
void print_to(const std::string& path, std::string_view text);

enum class Colour { none = 0, red = 31, green = 32, yellow = 33, blue = 34 };
/// Returns the text in colour if standard output is a terminal and NO_COLOR is unset or empty, and otherwise unchanged.
std::string paint(const std::string& text, Colour colour);

/// Runs `body` and returns its exit code. `eval "$(gpuslot acquire)"` sees only the output, and not the exit code. So
/// if `arguments` ask for lines for a shell, a failure of `body` prints a line that fails with the same code, and a
/// signal that ends `body` prints `false`.
int with_shell_failure(const Strings& arguments, const std::function<int()>& body);

}  // namespace gpuslot::cli
