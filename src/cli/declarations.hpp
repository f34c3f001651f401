// Tells CLI11 of every command and option.
#pragma once

#include <functional>

#include "cli/commands.hpp"
#include "cli/gpu_options.hpp"
#include "jobs/commands.hpp"

namespace CLI {
class App;
}

namespace gpuslot::cli {

/// The parsed arguments. All subcommands share these fields, as a command line names only one subcommand.
struct Arguments {
  JobOptions gpu;
  GpuOptions asked;
  LogFilter filter;
  Strings words;
  std::string slot;
  std::string file;
  std::string format;
  std::string reason;
  std::string user;
  std::string by = "user";
  bool check = false;
  OptionValues options;
  pid_t pid = 0;
  std::optional<int> exit_code;
  bool json = false;
  bool watch = false;
  bool detach = false;
  CancelChoice cancel;
  JobFilter jobs;
  request::Change change;
  Strings after;
  std::function<int()> action;  ///< runs the subcommand with these values
};

/// Prints the help of the command that these words name.
using HelpOn = std::function<void(const Strings& words)>;

/// Adds `run` to `app`. Parsing then fills in `given`, which must outlive `app`'s use.
void declare_run(CLI::App& app, Arguments& given);
/// Adds every command but `run` to `app`. As with declare_run, `given` must outlive `app`'s use.
void declare_other_commands(CLI::App& app, Arguments& given, const HelpOn& help_on);

}  // namespace gpuslot::cli
