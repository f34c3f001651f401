// How a process becomes the host's one service: the lock, the socket, and what it must not inherit.
#pragma once

#include "sys/fd.hpp"
#include "sys/file.hpp"

namespace gpuslot {

/// Who has started the service.
enum class Starter {
  person,   ///< the service then stays until it is stopped, since nobody would restart it for a member
  systemd,  ///< through gpuslot.socket
  caller,   ///< a hook or a command of root's that found nothing listening
};

/// Holds the lock that keeps out a second service, and the listening socket.
class Post {
 public:
  /// Takes the lock. Throws if another service is running, unless a caller started that service and it gives way.
  explicit Post(bool is_on_demand);

  [[nodiscard]] Starter starter() const { return starter_; }
  /// Returns the listening socket, which is non-blocking.
  [[nodiscard]] const Fd& listener() const { return listener_; }

  /// Listens on the socket, and stores which process the service is. Call it again after somebody has removed files
  /// from /run/gpuslot.
  void open_for_requests();
  /// Removes the socket if a caller started the service. Call it before the service exits for want of work.
  void close_for_requests() const;

 private:
  void take_lock();

  Starter starter_;
  Fd lock_;
  Fd listener_;
  ino_t socket_inode_ = 0;
};

}  // namespace gpuslot
