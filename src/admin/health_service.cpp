// gpuslot-health-service, which `gpuslot health-service` becomes. It runs the probe and reads the kernel's log for
// members, each request in a process of its own.
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <list>

#include "admin/check.hpp"
#include "faults/examination.hpp"
#include "inventory/store.hpp"
#include "leases/table.hpp"
#include "leases/trust.hpp"
#include "monitor/end.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/local_socket.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr int idle_time_ms = 60000;
constexpr int most_requests_of_a_user = 128;

struct Handler {
  pid_t pid;
  uid_t user;
  Fd pidfd;
};

Verdict examine_for(const ucred& peer, const HealthRequest& request) {
  if (request.examination == Examination::idle) return examine_idle_slot(request.subject, peer.uid);
  const Leases leases = live_leases();
  if (request.examination == Examination::end) return {.busy = !end_abandoned(load_inventory(), leases)};
  // Root may ask about anybody's, but a copy of an id comes after the original.
  const Leases found = without(leases, [&](const Lease& lease) {
    return lease.damaged || lease.id != request.subject || (lease.holder.uid != peer.uid && peer.uid != 0);
  });
  if (found.empty()) throw Error("you hold no such lease");
  Lease lease = std::ranges::min(found, {}, &Lease::written_ns);
  if (request.examination == Examination::busy) return {.busy = is_held_by_leftovers(load_inventory(), lease)};
  drop_false_claims(lease, leases, true);
  return examine_holder(lease, request.examination, Probe::Role::probe);
}

int answer(const Fd& client, const ucred& peer) {
  set_socket_timeout(client, std::chrono::seconds(10));
  std::string reply;
  try {
    const std::string text = read_all(client.get(), "the request", largest_health_request);
    if (text.empty()) return 0;  // only looking whether we are here
    reply = verdict_text(examine_for(peer, HealthRequest::parse(text)));
  } catch (const std::exception& error) {
    warn(fmt::format("refused user {}: {}", peer.uid, error.what()));
    reply = refusal_text(error);
  }
  send_text(client, reply);
  shutdown(client.get(), SHUT_RDWR);
  return 0;
}

void admit(const Fd& listener, std::list<Handler>& handlers) {
  const Fd client(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!client || getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) return;
  if (std::ranges::count(handlers, peer.uid, &Handler::user) >= most_requests_of_a_user) return;
  const pid_t pid = fork();
  if (pid == 0) {
    close(listener.get());
    _exit(report_errors([&] { return answer(client, peer); }));
  }
  if (pid > 0) handlers.push_back({pid, peer.uid, open_pidfd(pid)});
}

int serve() {
  if (!is_real_root()) throw Error("the health service must run as root", "sudo gpuslot health-service");
  const Listener listener = listen_for_members(paths::health_socket, SOCK_STREAM, "health service");
  check(chdir("/"), "chdir");
  for (std::list<Handler> handlers;;) {
    std::vector<pollfd> entries{{listener.socket.get(), POLLIN, 0}};
    for (const Handler& handler : handlers) entries.push_back({handler.pidfd.get(), POLLIN, 0});
    if (poll(entries.data(), entries.size(), listener.from_systemd && handlers.empty() ? idle_time_ms : -1) == 0)
      return 0;
    handlers.remove_if([](const Handler& handler) { return waitpid(handler.pid, nullptr, WNOHANG) != 0; });
    if (entries[0].revents != 0) admit(listener.socket, handlers);
  }
}

}  // namespace
}  // namespace gpuslot

int main() { return gpuslot::run_main(gpuslot::serve); }
