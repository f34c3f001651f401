#include "client/connection.hpp"

#include <poll.h>

#include <cstring>

#include "client/service_process.hpp"
#include "leases/table.hpp"
#include "sys/clock.hpp"
#include "sys/local_socket.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// How long a client waits for a service whose backlog is full, or that systemd has yet to start.
constexpr Duration time_to_send = std::chrono::seconds(20);
constexpr Duration between_starts = std::chrono::seconds(1);

/// Returns whether the reply answers a call. All other replies are for a waiter or a holder, and can come at any time.
bool is_answer(const Reply& reply) {
  return std::holds_alternative<reply::Done>(reply) || std::holds_alternative<reply::Ended>(reply) ||
         std::holds_alternative<reply::Found>(reply) || std::holds_alternative<reply::Findings>(reply);
}

}  // namespace

bool Connection::try_to_connect() {
  if (!socket_) socket_ = connect_to(paths::service_socket, time_to_send);
  if (socket_) {
    lost_since_.reset();
    return true;
  }
  last_error_ = errno;
  if (!lost_since_) lost_since_ = uptime();
  if (last_error_ == EACCES) {
    const std::string user = user_name(host_uid());
    throw Error(user + " is not in the group gpuslot",
                fmt::format("sudo usermod -aG gpuslot {}, then log in again", user));
  }
  const bool nothing_listens = last_error_ == ENOENT || last_error_ == ECONNREFUSED;
  const bool is_due = !started_service_ || uptime() >= *started_service_ + between_starts;
  if (nothing_listens && is_due && may_start_service() && exists(paths::leases)) {
    started_service_ = uptime();
    attempt("start the service", start_service);
  }
  return false;
}

void Connection::connect() {
  const Duration deadline = uptime() + time_for_restart;
  while (!try_to_connect()) {
    if (!exists(paths::leases)) throw Error("this host is not set up", "sudo gpuslot setup");
    if (uptime() >= deadline) throw unreachable();
    poll(nullptr, 0, static_cast<int>(pause_before_next_try().count()));
  }
}

Error Connection::unreachable() const {
  const std::string cause = fmt::format("the gpuslot service cannot be reached ({})", std::strerror(last_error_));
  if (started_service_) return {cause + ", and has not started", "run it by hand to see why: sudo gpuslot service"};
  return {cause, service_fix()};
}

Duration Connection::pause_before_next_try() const {
  return std::clamp((uptime() - lost_since_.value_or(uptime())) / 4, Duration(1), Duration(500));
}

bool Connection::send(const Request& request, const Fd& process) {
  const std::string text = request_text(request);
  if (text.size() > largest_request)
    throw Error(fmt::format("the request is larger than the limit of {} KiB", largest_request >> 10), Exit::usage);
  if (is_debugging()) debug("to the service: " + std::string(trim(text)));
  // The socket stays open after a failed send, because the service may have sent a reason before it closed its end.
  return socket_ && send_packet(socket_, text, process);
}

std::optional<Reply> Connection::receive() {
  const auto packet = socket_ ? receive_packet(socket_, largest_reply) : std::nullopt;
  if (!packet) return std::nullopt;
  if (packet->text.empty()) {
    debug("the connection to the service is lost");
    socket_ = Fd();
    last_error_ = ECONNRESET;
    return std::nullopt;
  }
  if (is_debugging()) debug("from the service: " + std::string(trim(packet->text)));
  Reply reply = parse_reply(packet->text);
  if (const auto* failure = std::get_if<reply::Failure>(&reply)) {
    const std::string cause = with_user_names(failure->cause);
    if (failure->is_logged) throw LoggedRefusal(cause, failure->fix, failure->code);
    throw Error(cause, failure->fix, failure->code);
  }
  return reply;
}

Reply Connection::call(const Request& request, const Fd& process, Duration timeout) {
  const Duration deadline = uptime() + timeout;
  while (uptime() < deadline) {
    connect();
    send(request, process);
    pollfd entry{socket_.get(), POLLIN, 0};
    while (socket_ && uptime() < deadline) {
      poll(&entry, 1, poll_timeout(deadline));
      const auto reply = receive();
      if (reply && is_answer(*reply)) return *reply;
    }
    poll(nullptr, 0, 10);
  }
  throw Error("the gpuslot service has not answered in " + format_duration(timeout), "restart it", Exit::timed_out);
}

void sync_with_service(bool looks_for_foreign_use) {
  if (!exists(paths::leases)) return;
  const bool has_holders = !stored_ids(paths::leases).empty() || !stored_ids(paths::queue).empty();
  const bool has_work =
      has_holders || looks_for_foreign_use || exists(paths::foreign_use) || !list_directory(paths::notices).empty();
  const bool is_running = running_service().has_value();
  const bool is_member = access_error(paths::service_socket) != EACCES;
  // A report that is run every few seconds must not restart the service each time that the service has exited.
  const bool would_start = may_start_service() || (host_has_systemd() && exists(paths::service_socket));
  const bool is_needed = is_member ? has_work : has_holders;
  if (is_running && !is_member) return;
  if (!is_running && would_start && !is_needed) return;
  try {
    Connection service;
    if (!is_member) throw Error("the gpuslot service is not running", service_fix());
    if (!may_start_service() && !service.try_to_connect()) throw service.unreachable();
    service.call(request::Sync{looks_for_foreign_use}, {}, looks_for_foreign_use ? time_to_send : time_for_restart);
  } catch (const Error& error) {
    warn(Error(fmt::format("warning: {}, so {}", error.cause(),
                           has_holders ? "this is only what it last stored" : "no member can get a GPU"),
               error.fix())
             .what());
  }
}

void start_service_if_needed() {
  if (!running_service()) sync_with_service();
}

}  // namespace gpuslot
