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

/// Replaces this process, searching PATH. If that fails it says why and exits as a shell would, with 126 or 127.
[[noreturn]] void execute(const Strings& command);
/// Runs a command to its end with our standard error, and returns its output if it succeeded.
std::optional<std::string> output_of(const Strings& command);

/// The errno with which execvp would fail to find the program, or 0.
int program_error(const std::string& program);
inline bool is_on_path(const std::string& program) { return program_error(program) == 0; }
void change_environment(const Environment& changes);

/// Waits for a child, and returns its status as waitpid gives it.
int wait_for(pid_t child);
/// The exit code that a shell reports for that status.
int exit_code_in(int status);

/// "exit status 3", "signal 9".
std::string describe_status(int status);

/// A command that has its process but has not started, so that a lease can name it before it can touch a GPU.
/// If it is never started, the process ends by itself.
class PendingCommand {
 public:
  /// `prepare` runs in the new process at once, and `before_start` last of all. That process starts in the cgroup with
  /// this directory, if one is given.
  PendingCommand(const Strings& command, const std::function<void()>& prepare, const Fd& cgroup = {},
                 const std::function<void()>& before_start = {});
  [[nodiscard]] pid_t pid() const { return child_.pid; }
  /// access_error() of each node, as that process finds it. None if it has been killed.
  [[nodiscard]] std::vector<int> access_errors(const Strings& nodes) const;
  void start(const Environment& changes) const;

 private:
  Forked child_;
};

struct ChildResult {
  std::string output;
  std::vector<Json> messages;
  std::string error;          ///< what it threw
  std::optional<int> status;  ///< as waitpid gives it; nothing if its time ran out
};

/// A function that may hang or crash, such as one that calls a GPU's driver, in a process group of its own.
/// It has no descriptor of ours. Its messages, and its standard output and error, are collected.
class Child {
 public:
  explicit Child(const std::function<int(const Channel&)>& body);
  /// At the deadline, an uptime, its group is killed. One that is stuck in the kernel is left behind.
  ChildResult finish(Duration deadline);

 private:
  Pipe pipe_;
  Forked child_;
};

}  // namespace gpuslot
