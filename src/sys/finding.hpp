#pragma once

#include <string>
#include <vector>

namespace gpuslot {

/// Something that `doctor` has found wrong, or worth knowing.
struct Finding {
  std::string what;
  std::string fix;     ///< a command; "" where there is nothing to do
  bool blocks = true;  ///< false for a note: containers get their GPUs all the same

  bool operator==(const Finding&) const = default;
};
using Findings = std::vector<Finding>;

}  // namespace gpuslot
