// The service's connections: who is at the other end, what they have sent, and what they are sent.
#include <sys/resource.h>
#include <sys/socket.h>

#include "service/service.hpp"
#include "sys/clock.hpp"
#include "sys/local_socket.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// The descriptors that are reserved for the workers, the leases' processes, and the users who have few connections.
constexpr rlim_t spare_descriptors = 512;
constexpr std::size_t few_connections = 16;

reply::Failure failure_for(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr ? reply::Failure{ours->cause(), ours->fix(), ours->code()} : reply::Failure{error.what()};
}

/// Returns whether the socket has taken one of the reserved descriptors. The kernel gives out the lowest free number,
/// so a high number means that few are left.
bool is_one_of_the_last(const Fd& socket) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<rlim_t>(socket.get()) + std::min(spare_descriptors, limit.rlim_cur / 2) > limit.rlim_cur;
}

Peer peer_of(const Fd& socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  check(getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size), "ask who has connected");
  if (credentials.pid == 0) throw Error("the caller is outside the service's pid namespace");
  // A client that has exited can still have left a message, and another process may have its pid by now.
  const Process process{credentials.pid, open_pidfd(credentials.pid)};
  if (!process.pidfd || process.has_ended()) return {credentials.uid};
  const ProcessId id = identify(process);
  return {credentials.uid, is_process_of(id.pid, credentials.uid) && !process.has_ended() ? id : ProcessId{}};
}

}  // namespace

void Service::accept_caller() {
  Fd socket(accept4(post_.listener().get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) {
    if (errno == EAGAIN || errno == ECONNABORTED) return;
    // The listener would be readable again at once, so it is not watched until the next tidy_up.
    listening_ = {};
    fail_errno("accept a connection");
  }
  Peer peer;
  try {
    peer = peer_of(socket);
    const auto is_theirs = [&](const auto& each) { return each.second.peer.uid == peer.uid; };
    if (is_one_of_the_last(socket) &&
        static_cast<std::size_t>(std::ranges::count_if(callers_, is_theirs)) >= few_connections)
      throw Error("the service has no room for more of your requests", "wait until some have ended", Exit::timed_out);
  } catch (const Error& error) {
    send_packet(socket, reply_text(failure_for(error)));
    return;
  }
  const CallerId number = ++last_caller_;
  if (loose_[peer.uid].size() >= most_loose_connections) disconnect(*loose_[peer.uid].begin(), false);
  loose_[peer.uid].insert(number);
  callers_[number] = {.number = number, .socket = std::move(socket), .peer = peer};
  Caller& caller = callers_.at(number);
  caller.watcher = loop_.when_readable(caller.socket, [this, number] { read_from(number); });
  read_from(number);
}

void Service::read_from(CallerId number) {
  Caller& caller = callers_.at(number);
  auto packet = receive_packet(caller.socket, largest_request);
  if (!packet) return;
  if (packet->text.empty()) {
    disconnect(number, true);
    return;
  }
  try {
    if (packet->is_cut)
      throw Error(fmt::format("the request is larger than the limit of {} KiB", largest_request >> 10), Exit::usage);
    const Request request = parse_request(packet->text);
    if (is_debugging()) debug(fmt::format("from user {}: {}", caller.peer.uid, trim(packet->text)));
    // A report that is run every few seconds must not keep the service from leaving.
    if (!std::holds_alternative<request::Sync>(request)) last_work_ = uptime();
    require_right(caller.peer, request, core_);
    std::visit([&](const auto& each) { handle(caller, each, std::move(packet->passed)); }, request);
  } catch (const std::exception& error) {
    send(number, failure_for(error));
  }
}

void Service::disconnect(CallerId number, bool has_left) {
  const auto found = callers_.find(number);
  if (found == callers_.end()) return;
  const std::string id = found->second.subject;
  const uid_t user = found->second.peer.uid;
  unbind(id);
  loose_[user].erase(number);
  callers_.erase(found);
  if (core_.waiter(id) == nullptr) return;
  if (has_left) {
    lose_waiter(id, "it was killed while it waited", SIGKILL);
  } else {
    absent_.insert(id);
  }
}

void Service::bind(Caller& caller, const std::string& id) {
  if (caller.subject == id) return;
  if (core_.waiter(caller.subject) != nullptr) throw Error("one connection serves one request", Exit::usage);
  unbind(std::string(caller.subject));
  unbind(id);
  caller.subject = id;
  bound_[id] = caller.number;
  loose_[caller.peer.uid].erase(caller.number);
  absent_.erase(id);
}

void Service::unbind(const std::string& id) {
  Caller* caller = caller_for(id);
  if (caller == nullptr) return;
  loose_[caller->peer.uid].insert(caller->number);
  bound_.erase(id);
  caller->subject.clear();
}

Service::Caller* Service::caller_for(const std::string& id) {
  const auto found = bound_.find(id);
  return found == bound_.end() ? nullptr : &callers_.at(found->second);
}

void Service::send(CallerId number, const Reply& reply) {
  const auto found = callers_.find(number);
  if (found == callers_.end()) return;
  const std::string text = reply_text(reply);
  if (is_debugging()) debug(fmt::format("to user {}: {}", found->second.peer.uid, trim(text)));
  if (send_packet(found->second.socket, text) || errno == EPIPE || errno == ECONNRESET) return;
  // News and warnings can be dropped. The client may be stopped, and have days of them unread.
  if (std::holds_alternative<reply::News>(reply) || std::holds_alternative<reply::Warning>(reply)) return;
  // Shutting the socket down makes the client connect and ask again. The Caller is removed only later, from the loop,
  // because the handler that called send may still be using it.
  note_failure(fmt::format("answer user {}", found->second.peer.uid), Error(errno_text("send")));
  found->second.watcher = {};
  found->second.watcher = loop_.when_readable(found->second.socket, [this, number] { disconnect(number, false); });
  shutdown(found->second.socket.get(), SHUT_RDWR);
}

void Service::send_to(const std::string& id, const Reply& reply) {
  if (const Caller* caller = caller_for(id)) send(caller->number, reply);
}

}  // namespace gpuslot
