#include "leases/sleeper.hpp"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include "leases/presence.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// None if the user's instances or watches are used up.
Fd watch_table(bool additions) {
  Fd inotify(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  const bool watching = inotify && inotify_add_watch(inotify.get(), paths::run, IN_MOVED_TO) >= 0 &&
                        inotify_add_watch(inotify.get(), paths::leases, IN_DELETE | (additions ? IN_CREATE : 0)) >= 0;
  return watching ? std::move(inotify) : Fd();
}

/// The descriptors of one sleep.
class PollSet {
 public:
  PollSet() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    most_ = limit.rlim_cur - std::min<rlim_t>(limit.rlim_cur, 64);
  }

  void add(int descriptor, short events) { entries_.push_back({descriptor, events, 0}); }

  /// Watches one of the processes that is alive. Returns false if none is.
  bool add_any_of(const std::vector<ProcessId>& processes) {
    if (is_full()) return true;
    for (const ProcessId& process : processes) {
      errno = 0;
      Liveness liveness = check_liveness(process);
      if (!liveness.alive) continue;
      incomplete = incomplete || errno == EMFILE || errno == ENFILE;
      if (liveness.pidfd) own(std::move(liveness.pidfd), POLLIN);
      return true;
    }
    return false;
  }

  /// Returns false if it has ended.
  bool add(const Lease& lease) {
    if (add_any_of({lease.holder.processes.main})) return true;
    incomplete = true;  // nothing tells us if its monitor stops, or what becomes of its leftovers without one
    return add_any_of(lease.holder.processes.supervisors()) || lease.abandoned;
  }

  /// Returns false if it has left or paused already.
  bool add(const Waiter& waiter) {
    if (is_full()) return true;
    Fd fifo = watch_presence(waiter);
    if (!fifo) return false;
    own(std::move(fifo), 0);
    return true;
  }

  void poll_until(std::optional<Duration> time) {
    if (incomplete) time = std::min(time.value_or(Duration::max()), uptime() + polling_interval);
    if (poll(entries_.data(), entries_.size(), poll_timeout(time)) < 0 && errno != EINTR) fail_errno("poll");
  }

  bool incomplete = false;  ///< something could not be watched

 private:
  bool is_full() {
    incomplete = incomplete || owned_.size() >= most_;
    return owned_.size() >= most_;
  }

  void own(Fd file, short events) { add(owned_.emplace_back(std::move(file)).get(), events); }

  std::vector<pollfd> entries_;
  std::vector<Fd> owned_;
  std::size_t most_;
};

bool add_all(PollSet& set, const Watch& watch, const Interruptions& interruptions) {
  for (const int descriptor : interruptions.descriptors) set.add(descriptor, POLLIN);
  return std::ranges::all_of(interruptions.processes, [&](const ProcessId& each) { return set.add_any_of({each}); }) &&
         std::ranges::all_of(watch.waiters, [&](const Waiter& waiter) { return set.add(waiter); }) &&
         std::ranges::all_of(watch.holders, [&](const Lease& lease) { return set.add(lease); });
}

}  // namespace

void Sleeper::sleep(const Watch& watch, const Interruptions& interruptions) {
  // Only the first waiters have an inotify instance: a user has 128 by default, and their containers need some too.
  if (watch.table != static_cast<bool>(inotify_)) {
    inotify_ = watch.table ? watch_table(interruptions.new_leases) : Fd();
    if (inotify_) return;
  }
  PollSet set;
  set.incomplete = watch.table && !inotify_;
  set.add(inotify_.get(), POLLIN);
  // Last, as the waiter before us may have passed that news on just before we began to watch it.
  const auto has_new_rules = [&] {
    return interruptions.inventory && interruptions.inventory != version_of(paths::inventory);
  };
  if (add_all(set, watch, interruptions) && !has_new_rules()) set.poll_until(watch.time);
  std::array<char, 4096> events;
  while (inotify_ && read(inotify_.get(), events.data(), events.size()) > 0) continue;
}

}  // namespace gpuslot
