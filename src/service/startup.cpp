#include "service/startup.hpp"

#include <grp.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "client/service_process.hpp"
#include "faults/probe.hpp"
#include "observe/use.hpp"
#include "service/store.hpp"
#include "sys/local_socket.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Resets what the service has inherited. The limits, signal handling and variables of whoever started the service must
/// not bear on anyone's job.
void shed_inheritance(Starter starter) {
  umask(022);
  check(chdir("/"), "chdir");
  for (int number = 1; number < NSIG; ++number) {
    if (number != SIGHUP && number != SIGINT) std::signal(number, SIG_DFL);
  }
  const sigset_t none = signal_set({});
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  if (starter == Starter::caller) {
    const bool was_debugging = is_debugging();
    clearenv();
    setenv("PATH", service_path, 1);
    if (was_debugging) setenv("GPUSLOT_DEBUG", "1", 1);
  }
  if (starter == Starter::caller && !reset_limits()) throw Error("the service cannot run under its starter's ulimit");
  // Each waiter takes a descriptor.
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const rlim_t wanted = std::max<rlim_t>(descriptors.rlim_max, 65536);
  if (const rlimit raised{wanted, wanted}; setrlimit(RLIMIT_NOFILE, &raised) == 0) return;
  descriptors.rlim_cur = descriptors.rlim_max;
  check(setrlimit(RLIMIT_NOFILE, &descriptors), "raise the limit of open files");
}

/// Makes the service's socket. Only the group gpuslot may connect to it, so the kernel decides who is a member.
Fd listen_for_members() {
  const group* members = getgrnam(paths::group);
  if (members == nullptr) throw Error("this host has no group gpuslot", "sudo gpuslot setup");
  // The socket has another name until it is ready, so that a script can simply wait for it to exist.
  const std::string draft = fmt::format("{}.new", paths::service_socket);
  const sockaddr_un address = socket_address(draft);
  unlink(draft.c_str());
  Fd listener(check(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"));
  check(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind", draft);
  check(chmod(draft.c_str(), 0660), "chmod", draft);
  check(chown(draft.c_str(), 0, members->gr_gid), "chown", draft);
  check(listen(listener.get(), SOMAXCONN), "listen on", draft);
  check(rename(draft.c_str(), paths::service_socket), "replace", paths::service_socket);
  return listener;
}

}  // namespace

Post::Post(bool is_on_demand) : starter_(is_on_demand ? Starter::caller : Starter::person) {
  if (geteuid() != 0 || owner_of(paths::run).value_or(0) != 0)
    throw Error("the service must run as root", "sudo gpuslot service");
  if (!exists(paths::leases)) throw Error("this host is not set up", "sudo gpuslot setup");
  if (!shares_pids_with_drivers())
    throw Error("the service must run in the pid namespace in which `setup` ran, to see every holder", service_fix());
  if (sd_listen_fds(1) == 1) {
    starter_ = Starter::systemd;
    listener_ = Fd(SD_LISTEN_FDS_START);
    check(fcntl(listener_.get(), F_SETFL, O_NONBLOCK), "fcntl");
    socket_inode_ = version_of(paths::service_socket).inode;
  }
  shed_inheritance(starter_);
  take_lock();
}

// When a service that a request started gives way, root's next request would start another in its place. So a service
// that is taking over first locks the claim file, and a service that a request has started gives up if it finds the
// claim locked.
void Post::take_lock() {
  const auto running_already = [] {
    const auto other = running_service();
    return Error(fmt::format("the service is running already{}. To replace it, stop that one first",
                             other ? fmt::format(", as process {}", other->process.pid) : ""));
  };
  const bool takes_over = starter_ != Starter::caller;
  const Fd claim = open_path(paths::service_claim, O_RDWR | O_CREAT, 0600);
  if (takes_over && !lock_within(claim, std::chrono::seconds(2))) throw running_already();
  Fd lock = open_path(paths::service_lock, O_RDWR | O_CREAT, 0600);
  // The lock is tried several times, since the previous service may be exiting just now.
  for (int tries = 0; !lock_within(lock, tries == 0 ? Duration(0) : Duration(500)); ++tries) {
    const auto other = running_service();
    const bool gives_way = takes_over && (!other || other->is_on_demand);
    if (tries >= (gives_way ? 20 : 3)) throw running_already();
    if (const auto process = gives_way && other ? process_of_user(other->process, 0) : std::nullopt)
      process->signal(SIGTERM);
  }
  if (!takes_over && flock(claim.get(), LOCK_SH | LOCK_NB) < 0) throw running_already();
  lock_ = std::move(lock);
}

void Post::open_for_requests() {
  if (stat_of(lock_).st_nlink == 0) take_lock();
  if (!listener_ || version_of(paths::service_socket).inode != socket_inode_) {
    listener_ = listen_for_members();
    socket_inode_ = version_of(paths::service_socket).inode;
  }
  // If /run is full, the service works without this file.
  attempt("say which process the service is", [&] {
    replace_in_run(paths::service_process, service_process_text({identify(getpid()), starter_ == Starter::caller}));
  });
}

void Post::close_for_requests() const {
  if (starter_ == Starter::caller && version_of(paths::service_socket).inode == socket_inode_)
    unlink(paths::service_socket);
}

}  // namespace gpuslot
