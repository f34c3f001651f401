#pragma once

#include <sys/un.h>

#include "sys/fd.hpp"
#include "sys/units.hpp"

namespace gpuslot {

sockaddr_un socket_address(std::string_view path);

/// None if nobody listens there, and errno then says why. Each read and write gives up after the timeout.
Fd connect_to(const char* path, int type, Duration timeout);

/// As send(2), but a peer that has gone causes no SIGPIPE.
ssize_t send_text(const Fd& socket, std::string_view text);

/// From then on, a call that waits on the socket fails with EINTR if the process is stopped or frozen meanwhile, even
/// with no signal handler. Repeat such a call.
void set_socket_timeout(const Fd& socket, Duration timeout);

struct Listener {
  Fd socket;  ///< it does not block
  bool from_systemd = false;
};

/// The socket that systemd has passed, or else a new one at this path that the group gpuslot may use.
/// `service` names it in messages.
Listener listen_for_members(const char* path, int type, const char* service);

}  // namespace gpuslot
