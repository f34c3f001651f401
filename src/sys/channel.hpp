// How a process of ours talks with one that it has forked: whole messages with named fields, either way.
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

  /// It is lost if the other side has gone.
  void send(const Json& message) const;
  /// Nothing once the other side has gone, even half way through a message. Throws what escaped from a child's body.
  [[nodiscard]] std::optional<Json> receive() const;
  /// The same for plain bytes, which a process that has just been forked handles with far fewer page faults.
  void send_bytes(std::string_view bytes) const;
  [[nodiscard]] std::optional<std::string> receive_bytes() const;
  [[nodiscard]] const Fd& socket() const { return socket_; }

  /// For a child that may outlast its parent: closes every descriptor but this one and those in `kept`, so that it
  /// keeps no lock and no pipe open. Its output goes to `output`, or by default nowhere.
  void keep_only_this(int output = -1, std::vector<int> kept = {}) const;

 private:
  Fd socket_;
};

/// For a child: closes every descriptor but these and the three standard ones.
void close_all_but(std::vector<int> kept);

struct Forked {
  pid_t pid = 0;
  Channel channel;
};

/// The child runs `body`, and exits with its result. It starts in the cgroup with this directory, if one is given.
Forked fork_child(const std::function<int(Channel&)>& body, const Fd& cgroup = {});

}  // namespace gpuslot
