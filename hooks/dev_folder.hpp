#pragma once

#include "sys/command.hpp"
#include "sys/device.hpp"
#include "sys/process.hpp"

namespace gpuslot {

/// What a container's /dev is to have.
struct DevContents {
  std::string root;  ///< the container's root, which it has not yet pivoted into
  std::vector<Node> nodes;
  std::vector<Node> other_nodes;  ///< to be taken out, along with anything else in the folders of GPU nodes
  std::string variables;
  bool use_twins = true;  ///< false where we can make nodes that work, which are then the container's own
};

/// Makes a container's /dev so, in a child process that enters its mount namespace under seccomp.
/// The caller can set up the fence meanwhile: the container does not start until both are done.
class DevFiller {
 public:
  DevFiller(const ProcessId& container, const DevContents& contents);
  /// Throws what went wrong in the child.
  void finish();

 private:
  Pipe errors_;
  pid_t child_;
};

}  // namespace gpuslot
