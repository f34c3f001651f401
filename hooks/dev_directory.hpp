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
  bool use_twins = true;  ///< false where we can make nodes that work, which are then the container's own
  bool own_dev =
      true;  ///< false for the host's /dev, in which nothing may change; the twins are mounted over its nodes
};

/// Makes a container's /dev so, in a child process that enters its mount namespace under seccomp.
/// Loading the filter is the slowest step of the hook, so the child does that while the caller takes the lease.
class DevFiller {
 public:
  /// The child ends by itself if it is never told what to do.
  explicit DevFiller(const ProcessId& container);
  void start(const DevContents& contents) const;
  /// Throws what went wrong in the child.
  void finish() const;

 private:
  Forked child_;
};

}  // namespace gpuslot
