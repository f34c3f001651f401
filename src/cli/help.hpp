// The help that CLI11 does not write.
#pragma once

#include "cli/syntax.hpp"

namespace gpuslot::cli {

/// For `gpuslot` alone. With a prompt after it, it fits 24 lines of 80 columns.
std::string_view first_screen();
/// For --help-all.
std::string every_command(const Syntax& program);
/// For the end of a command's help.
std::string examples_of(const Syntax& command);

/// All but those for scripts and services.
Strings commands_for_people();

}  // namespace gpuslot::cli
