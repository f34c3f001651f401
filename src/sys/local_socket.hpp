// Sockets on this host that carry whole packets, each with at most one descriptor.
#pragma once

#include <sys/un.h>

#include <optional>
#include <string>
#include <string_view>

#include "sys/fd.hpp"
#include "sys/units.hpp"

namespace gpuslot {

sockaddr_un socket_address(std::string_view path);

/// Returns no descriptor if nobody listens there, and errno then says why. Each write gives up after the timeout.
Fd connect_to(const char* path, Duration timeout);

/// As send(2), but a peer that has gone causes no SIGPIPE.
ssize_t send_text(const Fd& socket, std::string_view text);

/// Returns whether it was sent. If not, errno says why.
bool send_packet(const Fd& socket, std::string_view text, const Fd& passed = {});

struct Packet {
  std::string text;  ///< empty once the peer has gone
  Fd passed;
  bool is_cut = false;  ///< it was larger than the limit
};

/// Does not wait. Returns nullopt if no packet has come.
std::optional<Packet> receive_packet(const Fd& socket, std::size_t limit);

}  // namespace gpuslot
