#include "sys/local_socket.hpp"

#include <sys/socket.h>

#include "sys/error.hpp"

namespace gpuslot {

sockaddr_un socket_address(std::string_view path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Fd connect_to(const char* path, int type, Duration timeout) {
  Fd connection(check(socket(AF_UNIX, type | SOCK_CLOEXEC, 0), "socket"));
  set_socket_timeout(connection, timeout);
  const sockaddr_un address = socket_address(path);
  const auto* peer = reinterpret_cast<const sockaddr*>(&address);
  return TEMP_FAILURE_RETRY(connect(connection.get(), peer, sizeof address)) == 0 ? std::move(connection) : Fd();
}

ssize_t send_text(const Fd& socket, std::string_view text) {
  return TEMP_FAILURE_RETRY(send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL));
}

void set_socket_timeout(const Fd& socket, Duration timeout) {
  const timeval time{timeout.count() / 1000, timeout.count() % 1000 * 1000};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    check(setsockopt(socket.get(), SOL_SOCKET, option, &time, sizeof time), "setsockopt");
  }
}

}  // namespace gpuslot
