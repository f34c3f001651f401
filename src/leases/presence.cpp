#include "leases/presence.hpp"

#include <poll.h>

#include <cerrno>
#include <csignal>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

std::string presence_path(const std::string& name) { return fmt::format("{}/{}", paths::presences, name); }

bool polls_as(const Fd& file, short events, int timeout_ms) {
  pollfd entry{file.get(), events, 0};
  return TEMP_FAILURE_RETRY(poll(&entry, 1, timeout_ms)) > 0;
}

/// A signal handler would interrupt the write as well, so the thread takes no signals.
std::thread write_in_background(int file, std::size_t size) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread([file, bytes = std::string(size, '.')] { std::ignore = write(file, bytes.data(), bytes.size()); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

Fd open_presence(const std::string& name) {
  Fd fifo(open(presence_path(name).c_str(), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  return fifo && S_ISFIFO(stat_of(fifo).st_mode) ? std::move(fifo) : Fd();
}

}  // namespace

Presence::Presence(const std::string& name) : path_(presence_path(name)) { start(); }

Presence::~Presence() {
  unlink(path_.c_str());
  stop(std::move(thread_), watch_);
}

void Presence::renew() {
  if (polls_as(watch_, 0, 0)) wake_others();
}

void Presence::wake_others() {
  std::thread thread = std::move(thread_);
  const Fd watch = std::move(watch_);
  try {
    start();
  } catch (const Error&) {
    stop(std::move(thread), watch);
    throw;
  }
  stop(std::move(thread), watch);
}

void Presence::start() {
  // It gets its name only once the descriptor is closed, as a stop before that would not show.
  const std::string draft = path_ + ".new";
  check(mkfifo(draft.c_str(), 0600), "make", draft);
  check(chmod(draft.c_str(), 0622), "chmod", draft);
  {
    const Fd both_ends = open_path(draft, O_RDWR | O_NOFOLLOW);
    watch_ = open_path(draft, O_WRONLY | O_NONBLOCK | O_NOFOLLOW);
    const int capacity = check(fcntl(both_ends.get(), F_SETPIPE_SZ, 1), "shrink", draft);
    // A write that has made progress returns when it is interrupted, and is not restarted on the closed descriptor.
    thread_ = write_in_background(both_ends.get(), static_cast<std::size_t>(capacity) + 1);
    polls_as(both_ends, POLLIN, -1);
  }
  if (rename(draft.c_str(), path_.c_str()) == 0) return;
  const int cause = errno;
  stop(std::move(thread_), watch_);
  fail_errno("make", path_, cause);
}

void Presence::stop(std::thread thread, const Fd& watch) {
  if (!thread.joinable()) return;
  // Emptying the FIFO lets the write finish.
  const Fd reader(open(path_of(watch).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::array<char, 4096> bytes;
  while (read(reader.get(), bytes.data(), bytes.size()) > 0) continue;
  reader ? thread.join() : thread.detach();
}

std::string presence_name(const Waiter& waiter) {
  return fmt::format("{}-{}", waiter.holder.processes.main.pid, waiter.id);
}

void sweep_presences() {
  for (const auto& name : list_directory(paths::presences)) {
    const auto pid = parse_number<pid_t>(name.substr(0, name.find('-')));
    if (pid && !is_alive(with_pid_alone(*pid)) && !open_presence(name)) unlink(presence_path(name).c_str());
  }
}

Fd watch_presence(const Waiter& waiter) { return open_presence(presence_name(waiter)); }

}  // namespace gpuslot
