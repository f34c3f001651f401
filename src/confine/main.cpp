// gpuslot-fence-service, which `gpuslot fence-service` becomes. It is a program of its own so that the only part
// that serves other users as root runs no parser but its own.
#include <grp.h>
#include <sys/capability.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include <array>
#include <cstdio>
#include <memory>

#include "confine/cgroup.hpp"
#include "confine/protocol.hpp"
#include "confine/service.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/sandbox.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

Fd new_socket() { return Fd(check(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket")); }

Fd listen_ourselves() {
  const group* workers = getgrnam(paths::group);
  if (workers == nullptr || !exists(paths::run)) throw Error("this host is not set up. Fix: sudo gpuslot setup");
  sockaddr_un address = fence_address();
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (connect(new_socket().get(), generic, sizeof address) == 0) throw Error("a fence service is listening already");
  // Under another name until it is ready, so that a script may wait for the socket to exist.
  const std::string draft = fmt::format("{}.new", paths::fence_socket);
  draft.copy(address.sun_path, sizeof address.sun_path - 1);
  unlink(draft.c_str());
  Fd listener = new_socket();
  umask(0117);
  check(bind(listener.get(), generic, sizeof address), "bind", paths::fence_socket);
  check(chown(draft.c_str(), 0, workers->gr_gid), "chown", paths::fence_socket);
  check(listen(listener.get(), SOMAXCONN), "listen on", paths::fence_socket);
  check(rename(draft.c_str(), paths::fence_socket), "replace", paths::fence_socket);
  return listener;
}

/// Loading a cgroup program takes CAP_BPF and CAP_NET_ADMIN. Under systemd the unit has dropped the rest already.
void drop_capabilities() {
  constexpr std::array<cap_value_t, 2> needed{CAP_BPF, CAP_NET_ADMIN};
  for (cap_value_t capability = 0; capability < cap_max_bits(); ++capability) cap_drop_bound(capability);
  const std::unique_ptr<std::remove_pointer_t<cap_t>, decltype(&cap_free)> kept(cap_init(), cap_free);
  for (const cap_flag_t set : {CAP_PERMITTED, CAP_EFFECTIVE}) {
    check(cap_set_flag(kept.get(), set, needed.size(), needed.data(), CAP_SET), "cap_set_flag");
  }
  check(cap_set_proc(kept.get()), "keep CAP_BPF and CAP_NET_ADMIN");
}

int serve() {
  if (!is_real_root()) throw Error("the fence service must run as root");
  if (!host_has_cgroup_v2()) throw Error("the fence service needs cgroup v2; rootful containers are fenced without it");
  const bool activated = sd_listen_fds(1) == 1;
  const Fd listener = activated ? Fd(SD_LISTEN_FDS_START) : listen_ourselves();
  check(fcntl(listener.get(), F_SETFL, O_NONBLOCK), "fcntl");
  const Fd cgroups = open_path(paths::cgroups, O_RDONLY | O_DIRECTORY);
  drop_capabilities();
  restrict_system_calls({"accept4", "bpf", "clock_gettime", "clock_gettime64", "fstat", "fstat64", "getsockopt",
                         "newfstatat", "openat", "poll", "ppoll", "ppoll_time64", "read", "recv", "recvfrom",
                         "restart_syscall", "send", "sendto", "statx"});
  serve_fences(listener, cgroups, activated ? std::optional(std::chrono::minutes(5)) : std::nullopt);
  return 0;
}

}  // namespace
}  // namespace gpuslot

int main() { return gpuslot::report_errors(gpuslot::serve); }
