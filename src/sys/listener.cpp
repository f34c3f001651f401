
#include <grp.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include <cstdio>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/local_socket.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

Listener listen_for_members(const char* path, int type, const char* service) {
  if (sd_listen_fds(1) == 1) {
    check(fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK), "fcntl");
    return {Fd(SD_LISTEN_FDS_START), true};
  }
  const group* members = getgrnam(paths::group);
  if (members == nullptr || !exists(paths::run)) throw Error("this host is not set up", "sudo gpuslot setup");
  if (connect_to(path, type, std::chrono::seconds(1)))
    throw Error(fmt::format("a {} is listening already. To replace it, stop that one first", service));
  // Under another name until it is ready, so that a script may wait for the socket to exist.
  const std::string draft = fmt::format("{}.new", path);
  const sockaddr_un address = socket_address(draft);
  unlink(draft.c_str());
  Fd listener(check(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"));
  check(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind", path);
  check(chmod(draft.c_str(), 0660), "chmod", path);
  check(chown(draft.c_str(), 0, members->gr_gid), "chown", path);
  check(listen(listener.get(), SOMAXCONN), "listen on", path);
  check(rename(draft.c_str(), path), "replace", path);
  return {std::move(listener)};
}

}  // namespace gpuslot
