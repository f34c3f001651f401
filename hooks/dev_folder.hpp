#pragma once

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

/// Works in a child process, which enters the container's mount namespace under seccomp.
void fill_dev_folder(const ProcessId& container, const DevContents& contents);

}  // namespace gpuslot
