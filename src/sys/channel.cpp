#include "sys/channel.hpp"

#include <linux/sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <csignal>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/local_socket.hpp"

namespace gpuslot {
namespace {

bool read_exactly(const Fd& socket, void* into, std::size_t size) {
  ssize_t count = 1;
  for (std::size_t done = 0; done < size && count > 0; done += static_cast<std::size_t>(count))
    count = TEMP_FAILURE_RETRY(read(socket.get(), static_cast<char*>(into) + done, size - done));
  return count > 0;
}

}  // namespace

void Channel::send_bytes(std::string_view bytes) const {
  const std::size_t size = bytes.size();
  const std::string whole = std::string(reinterpret_cast<const char*>(&size), sizeof size).append(bytes);
  for (std::string_view rest = whole; !rest.empty();) {
    const ssize_t count = send_text(socket_, rest);
    if (count < 0) return;
    rest.remove_prefix(static_cast<std::size_t>(count));
  }
}

std::optional<std::string> Channel::receive_bytes() const {
  std::size_t size = 0;
  if (!read_exactly(socket_, &size, sizeof size)) return std::nullopt;
  std::string bytes(size, '\0');
  if (!read_exactly(socket_, bytes.data(), size)) return std::nullopt;
  return bytes;
}

// CBOR, unlike JSON text, carries any bytes in a path or a variable.
void Channel::send(const Json& message) const {
  std::string bytes;
  Json::to_cbor(message, bytes);
  send_bytes(bytes);
}

std::optional<Json> Channel::receive() const {
  const auto bytes = receive_bytes();
  if (!bytes) return std::nullopt;
  Json message = Json::from_cbor(*bytes);
  if (message.contains("thrown")) throw Error(message["thrown"], message["fix"], message["code"].get<Exit>());
  return std::make_optional(std::move(message));
}

void Channel::keep_only_this(int output, std::vector<int> kept) const {
  const int null = check(open("/dev/null", O_RDWR), "open", "/dev/null");
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (!contains(kept, stream)) check(dup2(stream == STDIN_FILENO || output < 0 ? null : output, stream), "dup2");
  }
  kept.push_back(socket_.get());
  close_all_but(std::move(kept));
}

void close_all_but(std::vector<int> kept) {
  std::ranges::sort(kept);
  kept.push_back(INT_MAX);
  int first = STDERR_FILENO + 1;
  for (const int next : kept) {
    if (next > first) check(close_range(first, next - 1, 0), "close_range, which needs Linux 5.9");
    if (next >= first && next != INT_MAX) first = next + 1;
  }
}

Forked fork_child(const std::function<int(Channel&)>& body, const Fd& cgroup) {
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  Channel parent_end{Fd(ends[0])};
  Channel child_end{Fd(ends[1])};
  // The child starts in its cgroup, because moving a process later makes the kernel wait for an RCU grace period.
  clone_args into{
      .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<std::uint64_t>(cgroup.get())};
  const long pid = cgroup ? check(syscall(SYS_clone3, &into, sizeof into), "start a process in the job's cgroup")
                          : check(fork(), "fork");
  if (pid != 0) return {static_cast<pid_t>(pid), std::move(parent_end)};
  parent_end = Channel();
  try {
    _exit(body(child_end));
  } catch (const Error& error) {
    child_end.send({{"thrown", error.cause()}, {"fix", error.fix()}, {"code", error.code()}});
  } catch (const std::exception& error) {
    child_end.send({{"thrown", error.what()}, {"fix", ""}, {"code", Exit::failed}});
  }
  _exit(1);
}

}  // namespace gpuslot
