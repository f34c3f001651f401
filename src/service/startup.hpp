// How a process becomes the host's one service: the lock, the socket, and what it must not inherit.
#pragma once

#include "sys/fd.hpp"
#include "sys/file.hpp"

namespace gpuslot {

/// Who has started the service.
enum class Starter {
  person,   ///< it stays until it is stopped, since nobody would start it again for a member
  systemd,  ///< through gpuslot.socket
  caller,   ///< a hook or a command of root's that found nothing listening
};

/// The host's lock and the socket.
class Post {
 public:
  /// Throws if another service runs, unless that one was started by a caller, and so gives way.
  explicit Post(bool is_on_demand);

  [[nodiscard]] Starter starter() const { return starter_; }
  /// It does not block.
  [[nodiscard]] const Fd& listener() const { return listener_; }

  /// Listens, and says which process the service is. Call it again after somebody has removed files from /run/gpuslot.
  void open_for_requests();
  /// Before the service leaves for want of work.
  void close_for_requests() const;

 private:
  void take_lock();

  Starter starter_;
  Fd lock_;
  Fd listener_;
  ino_t socket_inode_ = 0;
};

}  // namespace gpuslot
