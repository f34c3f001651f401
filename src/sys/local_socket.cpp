#include "sys/local_socket.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>

#include "sys/error.hpp"

namespace gpuslot {
namespace {

/// A control buffer for one descriptor. Because of its padding, a peer may be able to fit in a second.
struct alignas(cmsghdr) PassedDescriptor {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

sockaddr_un socket_address(std::string_view path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Fd connect_to(const char* path, Duration timeout) {
  Fd connection(check(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "socket"));
  const timeval time{timeout.count() / 1000, timeout.count() % 1000 * 1000};
  check(setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time), "setsockopt");
  const sockaddr_un address = socket_address(path);
  // On a socket with a timeout, connect fails with EINTR if the process is stopped or frozen during the call, even with
  // no signal handler.
  const auto* peer = reinterpret_cast<const sockaddr*>(&address);
  return TEMP_FAILURE_RETRY(connect(connection.get(), peer, sizeof address)) == 0 ? std::move(connection) : Fd();
}

ssize_t send_text(const Fd& socket, std::string_view text) {
  return TEMP_FAILURE_RETRY(send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL));
}

bool send_packet(const Fd& socket, std::string_view text, const Fd& passed) {
  iovec content{const_cast<char*>(text.data()), text.size()};
  msghdr message{.msg_iov = &content, .msg_iovlen = 1};
  PassedDescriptor control;
  if (passed) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = control.bytes.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    const int number = passed.get();
    std::memcpy(CMSG_DATA(header), &number, sizeof number);
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket.get(), &message, MSG_NOSIGNAL)) >= 0;
}

std::optional<Packet> receive_packet(const Fd& socket, std::size_t limit) {
  // A peer that closes with input unread makes one call fail with ECONNRESET. The next call reads what the peer sent.
  ssize_t size = 0;
  do {
    size = recv(socket.get(), nullptr, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
  } while (size < 0 && errno == ECONNRESET);
  if (size < 0) return errno == EAGAIN ? std::nullopt : std::optional(Packet{});

  Packet packet{std::string(std::min(static_cast<std::size_t>(size), limit), '\0')};
  iovec content{packet.text.data(), packet.text.size()};
  PassedDescriptor control;
  msghdr message{.msg_iov = &content,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes.data(),
                 .msg_controllen = control.bytes.size()};
  while (recvmsg(socket.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0) {
    if (errno != ECONNRESET) return Packet{};
  }
  packet.is_cut = (message.msg_flags & MSG_TRUNC) != 0;
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return packet;
  for (std::size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header) + offset, sizeof number);
    packet.passed = Fd(number);
  }
  return packet;
}

}  // namespace gpuslot
