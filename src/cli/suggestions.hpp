// "Did you mean", for a slip of the fingers and for the habits of other tools.
#pragma once

#include "cli/syntax.hpp"
#include "sys/error.hpp"

namespace gpuslot::cli {

Error unknown_command(const Syntax& parent, const std::string& word);
Error unknown_option(const Syntax& command, const std::string& word);

/// Returns whether `word` is one of the command's long options, apart from its dashes or a typing slip.
bool is_like_long_option(const Syntax& command, const std::string& word);

/// Returns `word` without its leading dashes, including the Unicode dashes that a word processor makes of "--".
std::string_view without_dashes(std::string_view word);

}  // namespace gpuslot::cli
