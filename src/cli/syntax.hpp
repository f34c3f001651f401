// The commands and their options as plain data, so that only main.cpp and declarations.cpp need CLI11.
#pragma once

#include "sys/text.hpp"

namespace gpuslot::cli {

struct OptionSyntax {
  Strings names;  ///< with their dashes
  bool takes_value = false;
  Strings choices;
};

struct Syntax {
  std::string name;
  std::string path;  ///< "gpuslot cdi check"
  std::string description;
  std::vector<OptionSyntax> options;
  std::vector<Syntax> commands;

  [[nodiscard]] const Syntax* command(std::string_view word) const;
  [[nodiscard]] const OptionSyntax* option(std::string_view word) const;
  [[nodiscard]] Strings command_names() const;
  [[nodiscard]] Strings long_options() const;
};

/// Returns the command that `words` name. Throws Exit::usage if they name none.
const Syntax& find_command(const Syntax& program, const Strings& words);

struct Invocation {
  const Syntax* command = nullptr;
  std::size_t own_words = 0;  ///< how many of the words are for CLI11
  Strings job;                ///< the command of `run`, untouched: CLI11 would read "[a,b]" as a list
};

/// Reads the words after the program's name. Throws Exit::usage for an unknown command or option, and for an option
/// that lacks its value.
Invocation read_invocation(const Syntax& program, const Strings& words);

/// Returns the candidates for a shell's completion. If `words` name a command, the candidates are its subcommands; with
/// "-" as the last word, its long options; with an option as the last word, that option's choices. The last word may
/// instead ask for the host's "slots", "requests" or "counts", or for the user's "live-ids", "ids" or "retry-ids".
Strings completions(const Syntax& program, const Strings& words);

}  // namespace gpuslot::cli
