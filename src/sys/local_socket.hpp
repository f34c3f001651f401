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

}  // namespace gpuslot
