// A connection to the service, which may be restarted at any time.
#pragma once

#include "client/protocol.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// How long a new request waits for a service that is restarting.
constexpr Duration time_for_restart = std::chrono::seconds(5);

/// A refusal that the service has logged already.
class LoggedRefusal : public Error {
 public:
  using Error::Error;
};

class Connection {
 public:
  /// Tries once to connect, and returns whether there is a connection. If nothing listens and the caller is root, this
  /// also starts the service. Throws if this user may not use the service.
  bool try_to_connect();
  /// Tries to connect for time_for_restart, and then throws an Error that names the fix.
  void connect();
  /// Returns an Error that says why the last try to connect failed, and names the fix.
  [[nodiscard]] Error unreachable() const;
  /// Returns how long to wait before the next try to connect. The pause grows, since a thousand waiters may be trying.
  [[nodiscard]] Duration pause_before_next_try() const;

  /// Returns the socket, which is empty while there is no connection.
  [[nodiscard]] const Fd& socket() const { return socket_; }

  /// Returns false if the connection is lost.
  bool send(const Request& request, const Fd& process = {});
  /// Reads one reply without waiting. Returns nullopt if none has come, or if the connection is lost. Throws a
  /// reply::Failure as an Error.
  std::optional<Reply> receive();

  /// Sends a request and returns its answer. Sends it again if the service restarts, and throws after the timeout.
  Reply call(const Request& request, const Fd& process = {}, Duration timeout = std::chrono::seconds(30));

 private:
  Fd socket_;
  int last_error_ = 0;
  std::optional<Duration> lost_since_;
  std::optional<Duration> started_service_;
};

/// Makes the service catch up, if it has anything to do. A report calls this before it reads the service's files. Warns
/// if the service cannot be reached.
void sync_with_service(bool looks_for_foreign_use = false);
/// Starts the service if it is not running and has work. Root's commands call this when they may have left work in the
/// service's files.
void start_service_if_needed();

}  // namespace gpuslot
