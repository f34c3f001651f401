#include "sys/command.hpp"

#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Each change ends in a NUL, and one more NUL shows that the parent did not die half way.
[[noreturn]] void start_when_told(const Fd& go, const Strings& command) {
  const std::string changes = read_all(go.get(), "the pipe", 16 * mebibyte);
  if (!changes.ends_with(std::string_view("\0\0", 2))) _exit(1);
  for (const auto& change : split(changes, '\0')) {
    const std::size_t equals = change.find('=');
    const std::string name = change.substr(0, equals);
    equals == std::string::npos ? unsetenv(name.c_str()) : setenv(name.c_str(), &change[equals + 1], 1);
  }
  execute(command);
}

}  // namespace

Pipe::Pipe() {
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC), "pipe");
  reader = Fd(ends[0]);
  writer = Fd(ends[1]);
}

void execute(const Strings& command) {
  auto arguments = mapped(command, [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int cause = errno;
  warn(fmt::format("run '{}': {}", command[0], std::strerror(cause)));
  _exit(cause == ENOENT ? 127 : 126);
}

std::optional<std::string> output_of(const Strings& command) {
  Pipe pipe;
  const pid_t child = check(fork(), "fork");
  if (child == 0) {
    dup2(pipe.writer.get(), STDOUT_FILENO);
    execute(command);
  }
  pipe.writer = Fd();
  std::string output = read_all(pipe.reader.get(), command[0], 16 * mebibyte);
  if (wait_for(child) != 0) return std::nullopt;
  return output;
}

bool is_on_path(const std::string& program) {
  const char* path = std::getenv("PATH");
  return std::ranges::any_of(split(path == nullptr ? "/usr/bin" : path, ':'),
                             [&](const std::string& folder) { return exists(fmt::format("{}/{}", folder, program)); });
}

int wait_for(pid_t child) {
  int status = 0;
  check(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), "waitpid");
  return status;
}

std::string describe_status(int status) {
  return WIFSIGNALED(status) ? fmt::format("signal {}", WTERMSIG(status))
                             : fmt::format("exit status {}", WEXITSTATUS(status));
}

PendingCommand::PendingCommand(const Strings& command, const std::function<void()>& prepare, const Fd& cgroup) {
  Pipe pipe;
  // Moving a process into a cgroup later would take the kernel a grace period.
  clone_args into{
      .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<std::uint64_t>(cgroup.get())};
  pid_ = cgroup
             ? static_cast<pid_t>(check(syscall(SYS_clone3, &into, sizeof into), "start a process in the job's cgroup"))
             : check(fork(), "fork");
  if (pid_ == 0) {
    _exit(report_errors([&]() -> int {
      pipe.writer = Fd();
      if (prepare) prepare();
      start_when_told(pipe.reader, command);
    }));
  }
  go_ = std::move(pipe.writer);
}

void PendingCommand::start(const Environment& changes) {
  std::string text(1, '\0');
  for (const auto& [name, value] : changes) text += name + (value ? "=" + *value : "") + '\0';
  write_all(go_.get(), text + '\0', "the pipe");
  go_ = Fd();
}

}  // namespace gpuslot
