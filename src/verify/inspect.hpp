// The process whose view of the GPUs `verify` judges.
#pragma once

#include "hardware/vendor_tools.hpp"

namespace gpuslot {

/// `gpuslot inspect VENDOR... NODE...` is for `verify` alone, which runs it behind a fence or in a container.
constexpr const char* inspect_command = "inspect";

struct NodeAccess {
  std::string path;
  int error = 0;       ///< of opening it
  std::string driver;  ///< for a render or accel node that answers: "i915 1.6.0"
};

/// What one process could reach.
struct Inspection {
  std::vector<NodeAccess> nodes;
  std::vector<RuntimeView> views;
  std::string error;  ///< why there is no result
};

/// Tries each node and asks each vendor's runtime, and prints the result. With "libraries" in the place of the nodes,
/// it prints the shared libraries that it needs for that in a container.
int inspect(const Strings& words);

/// From that output, among whatever else the runtimes have printed. Nothing if it is not there.
std::optional<Inspection> parse_inspection(const std::string& output);

}  // namespace gpuslot
