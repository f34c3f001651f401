// The process whose view of the GPUs `verify` judges.
#pragma once

#include "hardware/vendor_tools.hpp"

namespace gpuslot {

/// `gpuslot inspect VENDOR... NODE...` is for `verify` alone, which runs it behind a fence or in a container.
constexpr const char* inspect_command = "inspect";

struct NodeAccess {
  std::string path;
  int error = 0;       ///< the errno from trying the node; 0 on success
  std::string driver;  ///< for a render or accel node that answers: "i915 1.6.0"
};

/// What one process could reach.
struct Inspection {
  std::vector<NodeAccess> nodes;
  std::vector<RuntimeView> views;
  std::string error;  ///< why there is no result
};

/// Tries each node in `words`, asks the runtime of each vendor in `words`, prints the result and exits. With
/// "libraries" in the place of the nodes, prints instead the shared libraries that an inspection needs in a container.
int inspect(const Strings& words);

/// Finds the result of inspect() in `output`, among whatever the runtimes have printed. Returns nullopt if there is no
/// result.
std::optional<Inspection> parse_inspection(const std::string& output);

}  // namespace gpuslot
