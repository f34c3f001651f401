#pragma once

#include "inventory/access.hpp"
#include "sys/command.hpp"
#include "sys/process.hpp"

namespace gpuslot {

/// What a container's /dev is to have.
struct DevContents {
  std::string root;  ///< the container's root, which it has not yet pivoted into
  std::vector<Node> nodes;
  std::vector<Node> kept_nodes;   ///< to be left as the runtime has made them
  std::vector<Node> other_nodes;  ///< to be taken out, along with anything else in the directories of GPU nodes
  std::vector<Link> links;
  std::string variables;
  /// False where the hook can make working nodes itself, which are then the container's own.
  bool use_twins = true;
  /// False if the container has the host's /dev, where nothing may change. The twins are then mounted over its nodes.
  bool own_dev = true;
};

/// Gives a container's /dev its contents, from a child process that enters the container's mount namespace under
/// seccomp. Loading the seccomp filter is the hook's slowest step, so the child does that while the caller takes the
/// lease.
class DevFiller {
 public:
  /// Forks the child, which exits by itself if start() is never called.
  explicit DevFiller(const ProcessId& container);
  void start(const DevContents& contents) const;
  /// Waits until the child has filled /dev, and throws any error from the child.
  void finish() const;

 private:
  Forked child_;
};

}  // namespace gpuslot
