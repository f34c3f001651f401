// The help that CLI11 does not write.
#pragma once

#include "cli/syntax.hpp"

namespace gpuslot::cli {

/// Returns the help for `gpuslot` with no arguments. The text and a prompt after it fit 24 lines of 80 columns.
std::string_view first_screen();
/// Returns the text of --help-all, which lists every command.
std::string every_command(const Syntax& program);
/// Returns the examples that end a command's help.
std::string examples_of(const Syntax& command);

/// Returns the names of all commands except those that are meant for scripts and services.
Strings commands_for_people();

}  // namespace gpuslot::cli
