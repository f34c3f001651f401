#include "leases/sleeper.hpp"

#include <poll.h>
#include <sys/inotify.h>

#include <algorithm>
#include <cerrno>

#include "sys/error.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

/// Returns whether all of them were watched already.
bool Sleeper::watch(const std::map<std::string, std::uint32_t>& wanted) {
  if (!inotify_) inotify_ = Fd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!inotify_ && errno == EMFILE) {
    throw Error("this user has too many waiters. Fix: sudo sysctl fs.inotify.max_user_instances=1024");
  }
  check(inotify_.get(), "inotify_init");
  std::erase_if(watches_, [&](const auto& entry) {
    if (wanted.contains(entry.first)) return false;
    inotify_rm_watch(inotify_.get(), entry.second);
    return true;
  });
  bool settled = true;
  for (const auto& [path, events] : wanted) {
    if (watches_.contains(path)) continue;
    const int watch = inotify_add_watch(inotify_.get(), path.c_str(), events | IN_DONT_FOLLOW);
    if (watch >= 0 || errno != ENOENT) watches_[path] = check(watch, "watch", path);
    settled = false;
  }
  return settled;
}

void Sleeper::drain() {
  std::array<char, 4096> events;
  while (read(inotify_.get(), events.data(), events.size()) > 0) continue;
}

void Sleeper::sleep(const Alarms& alarms) {
  std::map<std::string, std::uint32_t> wanted{{paths::run, IN_MOVED_TO}};
  if (alarms.whole_table) wanted[paths::leases] = IN_DELETE | (alarms.new_claims ? IN_CREATE : 0);
  for (const auto& file : alarms.files) wanted[paths::leases + ("/" + file)] = IN_ATTRIB | IN_DELETE_SELF;
  if (!watch(wanted)) return drain();

  std::vector<Fd> pidfds;
  std::vector<pollfd> entries{{inotify_.get(), POLLIN, 0}};
  for (const auto& processes : alarms.lives) {
    bool alive = false;
    for (const ProcessId& process : processes) {
      Liveness liveness = look_at(process);
      alive = alive || liveness.alive;
      if (liveness.pidfd) entries.push_back({pidfds.emplace_back(std::move(liveness.pidfd)).get(), POLLIN, 0});
    }
    if (!alive) return drain();
  }
  const std::int64_t longest = std::numeric_limits<int>::max();
  const auto timeout = alarms.time ? std::clamp<std::int64_t>((*alarms.time - uptime()).count(), 0, longest) : -1;
  if (poll(entries.data(), entries.size(), static_cast<int>(timeout)) < 0 && errno != EINTR) fail_errno("poll");
  drain();
}

}  // namespace gpuslot
