
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <list>

#include "confine/cgroup.hpp"
#include "confine/protocol.hpp"
#include "sys/clock.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr Duration time_to_ask = std::chrono::seconds(10);
constexpr int most_clients_of_a_user = 64;

struct Client {
  Fd socket;
  ucred peer;
  Duration deadline;
};

/// Whether it is a job's cgroup that belongs to this user.
bool is_job_cgroup_of(const std::string& path, uid_t uid) {
  return basename(path).starts_with(paths::job_cgroup) && owner_of(cgroup_directory(path)) == uid;
}

/// Walks down from the root in our own mount namespace, which the caller cannot rearrange.
Fd open_delegated(const Fd& cgroups, const std::string& path, uid_t uid) {
  Fd directory = open_at(cgroups.get(), ".", O_RDONLY | O_DIRECTORY);
  bool delegated = false;
  for (const auto& name : split(path.substr(1), '/')) {
    if (name.empty() || name == "." || name == "..") throw Error(quote(path) + " is not a plain path");
    // An ancestor, not the cgroup itself: under --userns that belongs to one of the caller's subordinate ids.
    delegated = delegated || stat_of(directory).st_uid == uid;
    directory = open_at(directory.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  }
  if (!delegated && !is_job_cgroup_of(path, uid))
    throw Error(fmt::format("'{}' is not within a cgroup delegated to user {}", path, uid));
  return directory;
}

void require_same_namespace(const Fd& cgroup, const FenceRequest& request) {
  if (stat_of(cgroup).st_ino != request.cgroup_id) throw Error("the caller is in another cgroup namespace");
}

/// The name of a lease's file has its main process, so no text of a member's has to be parsed.
Process leaseholder(const std::string& file, uid_t uid) {
  const Strings words = split(file, '-');
  if (words.size() != 3 || words[0] != "lease" || !is_made_of(file, "-.") ||
      owner_of(fmt::format("{}/{}", paths::leases, file)) != uid)
    throw Error("you hold no such lease");
  const pid_t pid = parse_number<pid_t>(words[1]).value_or(0);
  Process process{pid, open_pidfd(pid)};
  const std::string ids = fmt::format("\nUid:\t{0}\t{0}\t{0}\t{0}\n", uid);
  if (!process.pidfd || read_proc(pid, "status").value_or("").find(ids) == std::string::npos)
    throw Error(fmt::format("process {} is not yours", pid));
  return process;
}

/// The new cgroup is a child of the process's own, so the job keeps its caller's limits, accounting and end. Only from
/// an earlier job's cgroup of that user's may it go beside that one.
void adopt(const ucred& peer, const FenceRequest& request) {
  const Process process = leaseholder(request.lease_file, peer.uid);
  const std::string parent = dirname(request.cgroup);
  const std::string name = basename(request.cgroup);
  const std::string own = cgroup_path_of(process.pid, "");
  bool is_allowed = own == parent;
  for (std::string path = own; path.size() > 1; path = dirname(path))
    is_allowed = is_allowed || (dirname(path) == parent && is_job_cgroup_of(path, peer.uid));
  if (!is_allowed || !name.starts_with(paths::job_cgroup) || !is_made_of(name, "-"))
    throw Error(fmt::format("'{}' is no place for a job of process {}", request.cgroup, process.pid));
  require_same_namespace(open_path(cgroup_directory(parent), O_PATH), request);
  const Fd cgroup = make_cgroup(cgroup_directory(request.cgroup), paths::job_cgroup);
  try {
    if (!process.has_ended()) write_attribute(cgroup.get(), "cgroup.procs", std::to_string(process.pid));
    // While it lives, its pid cannot have been another's.
    if (process.has_ended()) throw Error(fmt::format("process {} has ended", process.pid));
    delegate(cgroup, peer.uid);
  } catch (const Error&) {
    remove_cgroup(cgroup_directory(request.cgroup));
    throw;
  }
}

void serve_request(const ucred& peer, const FenceRequest& request, const Fd& cgroups) {
  if (request.action == FenceRequest::Action::adopt) return adopt(peer, request);
  const Fd cgroup = open_delegated(cgroups, request.cgroup, peer.uid);
  require_same_namespace(cgroup, request);
  if (request.action == FenceRequest::Action::close) {
    if (!is_job_cgroup_of(request.cgroup, peer.uid)) throw Error(quote(request.cgroup) + " is no job's of yours");
    if (remove_cgroup(cgroup_directory(request.cgroup))) return;
  } else if (const pid_t process = only_process_in(cgroup); process == 0 || process == peer.pid) {
    throw Error(quote(request.cgroup) + " is not a new container's alone");
  }
  fence_cgroup_v2(cgroup, request.allowed);
}

void answer(const Client& client, const Fd& cgroups) {
  std::array<char, largest_fence_packet> packet;
  const ssize_t length = recv(client.socket.get(), packet.data(), packet.size(), MSG_TRUNC);
  if (length <= 0) return;  // only looking whether we are here
  std::string reply(fence_done);
  try {
    if (static_cast<std::size_t>(length) > packet.size()) throw Error("the request is larger than the limit of 16 KiB");
    serve_request(client.peer, FenceRequest::parse({packet.data(), static_cast<std::size_t>(length)}), cgroups);
  } catch (const Error& error) {
    reply = fmt::format("{} {}", static_cast<int>(error.code()), error.what());
    warn(fmt::format("refused user {}: {}", client.peer.uid, error.cause().substr(0, 300)));
  }
  send(client.socket.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
}

void admit(const Fd& listener, std::list<Client>& clients) {
  Client client{
      Fd(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)), {}, uptime() + time_to_ask};
  socklen_t size = sizeof client.peer;
  if (!client.socket || getsockopt(client.socket.get(), SOL_SOCKET, SO_PEERCRED, &client.peer, &size) < 0) return;
  const auto same_user = [&](const Client& other) { return other.peer.uid == client.peer.uid; };
  if (std::ranges::count_if(clients, same_user) >= most_clients_of_a_user) {
    clients.erase(std::ranges::find_if(clients, same_user));
  }
  clients.push_back(std::move(client));
}

}  // namespace

void serve_fences(const Fd& listener, const Fd& cgroups, std::optional<Duration> idle_time) {
  std::list<Client> clients;
  while (true) {
    std::vector<pollfd> entries{{listener.get(), POLLIN, 0}};
    for (const Client& client : clients) entries.push_back({client.socket.get(), POLLIN, 0});
    const Duration timeout =
        clients.empty() ? idle_time.value_or(Duration(-1)) : std::max(clients.front().deadline - uptime(), Duration(0));
    const auto ready = TEMP_FAILURE_RETRY(poll(entries.data(), entries.size(), static_cast<int>(timeout.count())));
    if (check(ready, "poll") == 0 && clients.empty()) return;
    auto entry = entries.begin();
    for (auto client = clients.begin(); client != clients.end();) {
      const bool has_spoken = (++entry)->revents != 0;
      if (has_spoken) answer(*client, cgroups);
      client = has_spoken || client->deadline <= uptime() ? clients.erase(client) : std::next(client);
    }
    if (entries[0].revents != 0) admit(listener, clients);
  }
}

}  // namespace gpuslot
