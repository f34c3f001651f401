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
  /// Tries once, unless it is connected. For root, that starts the service if nothing listens.
  /// Throws if this user may not use the service.
  bool try_to_connect();
  /// Tries for time_for_restart, and then throws with the fix.
  void connect();
  /// Why the last try has failed, with the fix.
  [[nodiscard]] Error unreachable() const;
  /// How long to wait before the next try. That grows, since a thousand waiters may be trying.
  [[nodiscard]] Duration pause_before_next_try() const;

  /// None while it is not connected.
  [[nodiscard]] const Fd& socket() const { return socket_; }

  /// Returns false if the connection is lost.
  bool send(const Request& request, const Fd& process = {});
  /// Does not wait. Returns nullopt if nothing has come, or the connection is lost. Throws a Failure as an Error.
  std::optional<Reply> receive();

  /// Sends a request, again after a restart, and returns its answer. Throws if that takes longer than the timeout.
  Reply call(const Request& request, const Fd& process = {}, Duration timeout = std::chrono::seconds(30));

 private:
  Fd socket_;
  int last_error_ = 0;
  std::optional<Duration> lost_since_;
  std::optional<Duration> started_service_;
};

/// For a report, before it reads the service's files: has the service catch up, if it has anything to do.
/// Warns if it cannot be reached.
void sync_with_service(bool looks_for_foreign_use = false);
/// For a command of root's that may have left work for the service in its files.
void start_service_if_needed();

}  // namespace gpuslot
