// gpuslot-fence-service, which `gpuslot fence-service` becomes. It is a program of its own so that the only part
// that serves other users as root runs no parser but its own.
#include <sys/capability.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "confine/cgroup.hpp"
#include "confine/protocol.hpp"
#include "sys/file.hpp"
#include "sys/local_socket.hpp"
#include "sys/paths.hpp"
#include "sys/sandbox.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Loading a cgroup program takes CAP_BPF and CAP_NET_ADMIN. Making a job's cgroup below one of anybody's, and handing
/// it over, takes the other two.
void drop_capabilities() {
  constexpr std::array<cap_value_t, 4> needed{CAP_BPF, CAP_NET_ADMIN, CAP_DAC_OVERRIDE, CAP_CHOWN};
  for (cap_value_t capability = 0; capability < cap_max_bits(); ++capability) cap_drop_bound(capability);
  const std::unique_ptr<std::remove_pointer_t<cap_t>, decltype(&cap_free)> kept(cap_init(), cap_free);
  for (const cap_flag_t set : {CAP_PERMITTED, CAP_EFFECTIVE}) {
    check(cap_set_flag(kept.get(), set, needed.size(), needed.data(), CAP_SET), "cap_set_flag");
  }
  check(cap_set_proc(kept.get()), "keep the capabilities that the service needs");
}

int serve() {
  if (!is_real_root()) throw Error("the fence service must run as root", "sudo gpuslot fence-service");
  if (!host_has_cgroup_v2())
    throw Error("the fence service needs cgroup v2; rootful containers are fenced without it. See: gpuslot doctor");
  const Listener listener = listen_for_members(paths::fence_socket, SOCK_SEQPACKET, "fence service");
  const Fd cgroups = open_path(paths::cgroups, O_RDONLY | O_DIRECTORY);
  drop_capabilities();
  restrict_system_calls({"accept4",    "bpf",        "clock_gettime", "clock_gettime64",
                         "fstat",      "fstat64",    "getsockopt",    "newfstatat",
                         "openat",     "poll",       "ppoll",         "ppoll_time64",
                         "read",       "recv",       "recvfrom",      "restart_syscall",
                         "send",       "sendto",     "statx",         "fchmod",
                         "fchownat",   "fstatfs",    "fstatfs64",     "fstatat64",
                         "getdents64", "lseek",      "_llseek",       "mkdir",
                         "mkdirat",    "pidfd_open", "rmdir",         "statfs",
                         "statfs64",   "unlinkat"});
  serve_fences(listener.socket, cgroups, listener.from_systemd ? std::optional(std::chrono::minutes(5)) : std::nullopt);
  return 0;
}

}  // namespace
}  // namespace gpuslot

int main() { return gpuslot::run_main(gpuslot::serve); }
