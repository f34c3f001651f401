// A socket over which a process and its forked child exchange whole messages, in either direction.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "sys/fd.hpp"
#include "sys/json.hpp"

namespace gpuslot {

class Channel {
 public:
  explicit Channel(Fd socket = {}) : socket_(std::move(socket)) {}

  /// Sends a message. The message is lost, with no error, if the other side has gone.
  void send(const Json& message) const;
  /// Waits for the next message. Returns nullopt once the other side has gone, even half way through a message. An
  /// exception that escaped from the body given to fork_child arrives as a message, and is thrown here as an Error.
  [[nodiscard]] std::optional<Json> receive() const;
  /// These two work as send and receive do, but carry plain bytes. A process that has just been forked handles bytes
  /// with far fewer page faults than JSON.
  void send_bytes(std::string_view bytes) const;
  [[nodiscard]] std::optional<std::string> receive_bytes() const;
  [[nodiscard]] const Fd& socket() const { return socket_; }

  /// Closes every descriptor but the channel's socket and those in `kept`, so that a child that outlasts its parent
  /// keeps no lock or pipe open. Unless they are kept, standard input becomes /dev/null, and standard output and error
  /// go to `output`, or by default to /dev/null.
  void keep_only_this(int output = -1, std::vector<int> kept = {}) const;

 private:
  Fd socket_;
};

/// Closes every descriptor but those in `kept` and the three standard ones. A forked child calls this.
void close_all_but(std::vector<int> kept);

struct Forked {
  pid_t pid = 0;
  Channel channel;
};

/// Forks a child that runs `body` and exits with its result. If `cgroup` is a cgroup's open directory, the child starts
/// in that cgroup.
Forked fork_child(const std::function<int(Channel&)>& body, const Fd& cgroup = {});

}  // namespace gpuslot
