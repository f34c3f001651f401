#pragma once

#include <sys/un.h>

#include "sys/fd.hpp"
#include "sys/units.hpp"

namespace gpuslot {

sockaddr_un socket_address(std::string_view path);

/// None if nobody listens there, and errno then says why. Each read and write gives up after the timeout.
Fd connect_to(const char* path, int type, Duration timeout);

void set_socket_timeout(const Fd& socket, Duration timeout);

}  // namespace gpuslot
