#pragma once

#include <string>
#include <vector>

namespace gpuslot {

/// Something that `doctor` has found wrong, or worth knowing.
struct Finding {
  std::string what;
  std::string fix;     ///< a command that puts it right; "" if there is nothing to do
  bool blocks = true;  ///< false for a mere note, which does not keep containers from getting their GPUs

  bool operator==(const Finding&) const = default;
};
using Findings = std::vector<Finding>;

}  // namespace gpuslot
