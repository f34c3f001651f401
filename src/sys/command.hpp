// Running other programs, and functions that may hang or crash.
#pragma once

#include <functional>
#include <optional>

#include "sys/channel.hpp"
#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct Pipe {
  Pipe();
  Fd reader;
  Fd writer;
};

/// Replaces this process with the command, searching PATH. On failure, prints the cause and exits as a shell would,
/// with 126 or 127.
[[noreturn]] void execute(const Strings& command);
/// Runs a command to its end and returns its output, or nullopt if it failed. The command shares our standard error.
std::optional<std::string> output_of(const Strings& command);

/// Returns the errno with which execvp would fail to find the program, or 0 if execvp would find it.
int program_error(const std::string& program);
inline bool is_on_path(const std::string& program) { return program_error(program) == 0; }
void change_environment(const Environment& changes);

/// Waits for a child, and returns its status as waitpid gives it.
int wait_for(pid_t child);
/// Returns the exit code that a shell reports for a status from waitpid.
int exit_code_in(int status);

/// Describes a status from waitpid, as in "exit status 3" or "signal 9".
std::string describe_status(int status);

/// A command whose process exists but has not yet started the program, so that a lease can name the process before it
/// can touch a GPU. If start() is never called, the process ends by itself.
class PendingCommand {
 public:
  /// Forks the process, which runs `prepare` at once and `before_start` just before it starts the program. If `cgroup`
  /// is a cgroup's open directory, the process starts in that cgroup.
  PendingCommand(const Strings& command, const std::function<void()>& prepare, const Fd& cgroup = {},
                 const std::function<void()>& before_start = {});
  [[nodiscard]] pid_t pid() const { return child_.pid; }
  /// Returns access_error() of each node, as the command's process finds it. The list is empty if that process has been
  /// killed.
  [[nodiscard]] std::vector<int> access_errors(const Strings& nodes) const;
  void start(const Environment& changes) const;

 private:
  Forked child_;
};

struct ChildResult {
  std::string output;
  std::vector<Json> messages;
  std::string error;          ///< the message of the exception that the function threw
  std::optional<int> status;  ///< as waitpid gives it; nullopt if the child missed its deadline
};

/// Runs a function that may hang or crash, such as one that calls a GPU's driver, in a child with a process group of
/// its own. The child keeps none of our descriptors. Its messages, standard output and standard error are collected.
class Child {
 public:
  explicit Child(const std::function<int(const Channel&)>& body);
  /// Waits for the child to end. At `deadline`, an uptime, kills the child's process group. A child that is stuck in
  /// the kernel is left behind.
  ChildResult finish(Duration deadline);

 private:
  Pipe pipe_;
  Forked child_;
};

}  // namespace gpuslot
