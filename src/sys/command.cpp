#include "sys/command.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "sys/clock.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// An order to a pending command is one of these letters, and then words that each end in a null byte.
constexpr char try_nodes_order = 'n';
constexpr char start_order = 's';

std::string order_text(char letter, const Strings& words) {
  std::string text{letter};
  for (const auto& word : words) text.append(word, 0, word.find('\0')).push_back('\0');
  return text;
}

int obey_orders(const Channel& parent, const Strings& command, const std::function<void()>& before_start) {
  while (auto order = parent.receive_bytes()) {
    std::vector<char*> words;
    for (std::size_t at = 1; at < order->size(); at = order->find('\0', at) + 1) words.push_back(order->data() + at);
    if (order->front() == start_order) {
      for (char* entry : words) putenv(entry);  // putenv removes a variable whose entry has no "="
      if (before_start) before_start();
      execute(command);
    }
    parent.send(mapped(words, access_error));
  }
  return 1;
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
  const pid_t child = fork_child([&](const Channel& /*parent*/) -> int {
                        dup2(pipe.writer.get(), STDOUT_FILENO);
                        execute(command);
                      }).pid;
  pipe.writer = Fd();
  std::string output = read_all(pipe.reader.get(), command[0], 16 * mebibyte);
  if (wait_for(child) != 0) return std::nullopt;
  return output;
}

int program_error(const std::string& program) {
  const auto error_of = [](const std::string& file) {
    struct stat status {};
    if (stat(file.c_str(), &status) < 0 || access(file.c_str(), X_OK) < 0) return errno;
    return S_ISREG(status.st_mode) ? 0 : EACCES;
  };
  if (program.empty() || contains(program, '/')) return error_of(program);
  const char* path = std::getenv("PATH");
  if (path == nullptr) path = "/bin:/usr/bin";
  if (*path == '\0') path = ".";
  int error = ENOENT;
  for (const auto& directory : split(path, ':')) {
    const int here = error_of(fmt::format("{}/{}", directory.empty() ? "." : directory, program));
    if (here == 0) return 0;
    if (here == EACCES) error = here;
  }
  return error;
}

int wait_for(pid_t child) {
  int status = 0;
  check(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), "waitpid");
  return status;
}

int exit_code_in(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

std::string describe_status(int status) {
  return WIFSIGNALED(status) ? fmt::format("signal {}", WTERMSIG(status))
                             : fmt::format("exit status {}", WEXITSTATUS(status));
}

void change_environment(const Environment& changes) {
  for (const auto& [name, value] : changes) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
}

PendingCommand::PendingCommand(const Strings& command, const std::function<void()>& prepare, const Fd& cgroup,
                               const std::function<void()>& before_start)
    : child_(fork_child(
          [&](const Channel& parent) {
            prepare();
            return obey_orders(parent, command, before_start);
          },
          cgroup)) {}

std::vector<int> PendingCommand::access_errors(const Strings& nodes) const {
  child_.channel.send_bytes(order_text(try_nodes_order, nodes));
  return child_.channel.receive().value_or(Json::array());
}

void PendingCommand::start(const Environment& changes) const {
  Strings entries;
  for (const auto& [name, value] : changes) entries.push_back(value ? fmt::format("{}={}", name, *value) : name);
  child_.channel.send_bytes(order_text(start_order, entries));
}

Child::Child(const std::function<int(const Channel&)>& body)
    : child_(fork_child([&](const Channel& parent) {
        setsid();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        parent.keep_only_this(pipe_.writer.get());
        return body(parent);
      })) {
  check(fcntl(pipe_.reader.get(), F_SETFL, O_NONBLOCK), "fcntl");
}

ChildResult Child::finish(Duration deadline) {
  ChildResult result;
  const Fd pidfd = open_pidfd(child_.pid);
  // The pidfd tells when the child has ended. The end of the output cannot, because the child's own children may keep
  // the pipe open, and so does this process.
  std::array<pollfd, 3> entries{
      {{pidfd.get(), POLLIN, 0}, {pipe_.reader.get(), POLLIN, 0}, {child_.channel.socket().get(), POLLIN, 0}}};
  const pollfd& ended = entries[0];
  const pollfd& output = entries[1];
  pollfd& channel = entries[2];
  std::array<char, 65536> buffer;
  // The loop runs until the deadline or, once the child has ended, until its last message has been read.
  do {
    poll(entries.data(), entries.size(), poll_timeout(deadline));
    const ssize_t length = read(output.fd, buffer.data(), buffer.size());
    if (length > 0 && result.output.size() < mebibyte)
      result.output.append(buffer.data(), static_cast<std::size_t>(length));
    try {
      const auto message = channel.revents != 0 ? child_.channel.receive() : std::nullopt;
      if (message) result.messages.push_back(*message);
      if (!message && channel.revents != 0) channel.fd = -1;
    } catch (const Error& error) {
      result.error = error.what();
    }
  } while (ended.revents != 0 ? channel.revents != 0 : uptime() < deadline);
  if (ended.revents != 0) {
    result.status = wait_for(child_.pid);
    return result;
  }
  kill(-child_.pid, SIGKILL);
  poll(entries.data(), 1, 1000);
  waitpid(child_.pid, nullptr, WNOHANG);
  return result;
}

}  // namespace gpuslot
