// Running other programs.
#pragma once

#include <functional>
#include <optional>

#include "sys/environment.hpp"
#include "sys/fd.hpp"
#include "sys/text.hpp"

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

bool is_on_path(const std::string& program);

/// Waits for a child, and returns its status as waitpid gives it.
int wait_for(pid_t child);
/// "exit status 3", "signal 9".
std::string describe_status(int status);

/// A command that has its process but has not started, so that a lease can name it before it can touch a GPU.
/// If it is never started, the process ends by itself.
class PendingCommand {
 public:
  /// `prepare` runs in the new process. That starts in the cgroup with this folder, if one is given.
  explicit PendingCommand(const Strings& command, const std::function<void()>& prepare = {}, const Fd& cgroup = {});
  [[nodiscard]] pid_t pid() const { return pid_; }
  void start(const Environment& changes);

 private:
  pid_t pid_;
  Fd go_;
};

}  // namespace gpuslot
