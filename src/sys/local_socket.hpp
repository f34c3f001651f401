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

/// Connects to the socket at `path`. Returns an empty Fd if nobody listens there, and errno then says why. Each write
/// to the connection gives up after `timeout`.
Fd connect_to(const char* path, Duration timeout);

/// Calls send(2) so that a peer that has gone causes no SIGPIPE.
ssize_t send_text(const Fd& socket, std::string_view text);

/// Sends one packet, with the descriptor `passed` if there is one. Returns false on failure, and errno then says why.
bool send_packet(const Fd& socket, std::string_view text, const Fd& passed = {});

struct Packet {
  std::string text;  ///< empty once the peer has gone
  Fd passed;
  bool is_cut = false;  ///< the packet was larger than the limit
};

/// Receives one packet of at most `limit` bytes, without waiting. Returns nullopt if no packet has come.
std::optional<Packet> receive_packet(const Fd& socket, std::size_t limit);

}  // namespace gpuslot
