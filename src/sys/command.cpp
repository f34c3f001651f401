#include "sys/command.hpp"

#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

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
  return std::ranges::any_of(split(path == nullptr ? "/usr/bin" : path, ':'), [&](const std::string& directory) {
    return exists(fmt::format("{}/{}", directory, program));
  });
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

void change_environment(const Environment& changes) {
  for (const auto& [name, value] : changes) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
}

PendingCommand::PendingCommand(const Strings& command, const std::function<void()>& prepare, const Fd& cgroup)
    : child_(fork_child(
          [&](const Channel& parent) {
            prepare();
            while (const auto order = parent.receive()) {
              if (order->contains("variables")) {
                change_environment(order->at("variables").get<Environment>());
                execute(command);
              }
              parent.send(mapped(order->at("nodes").get<Strings>(), access_error));
            }
            return 1;
          },
          cgroup)) {}

std::vector<int> PendingCommand::access_errors(const Strings& nodes) const {
  child_.channel.send({{"nodes", nodes}});
  return child_.channel.receive().value_or(Json::array());
}

void PendingCommand::start(const Environment& changes) const { child_.channel.send({{"variables", changes}}); }

}  // namespace gpuslot
