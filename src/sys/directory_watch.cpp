#include "sys/directory_watch.hpp"

#include <poll.h>

#include <array>

#include "sys/clock.hpp"

namespace gpuslot {

DirectoryWatch::DirectoryWatch(const Strings& directories, std::uint32_t events)
    : inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  for (const auto& directory : directories) {
    if (inotify_add_watch(inotify_.get(), directory.c_str(), events) < 0) inotify_ = Fd();
  }
}

void DirectoryWatch::wait_until(Duration deadline) const {
  // A user has only 128 inotify instances by default. Without one, the wait is cut short so that the caller polls.
  constexpr Duration without_inotify(200);
  pollfd entry{inotify_.get(), POLLIN, 0};
  poll(&entry, 1, poll_timeout(inotify_ ? deadline : std::min(deadline, uptime() + without_inotify)));
  std::array<char, 4096> events;
  while (inotify_ && read(inotify_.get(), events.data(), events.size()) > 0) continue;
}

}  // namespace gpuslot
