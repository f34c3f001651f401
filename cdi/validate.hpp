#pragma once

#include <functional>

#include "sys/json.hpp"
#include "sys/text.hpp"

namespace gpuslot {

struct SpecVerdict {
  Strings problems;
  Strings notes;  ///< engines that are too old for it
};

/// Why an engine would not load this spec, or could not use a device in it. `exists` looks for a file on the host.
SpecVerdict validate_spec(const Json& spec, const std::function<bool(const std::string&)>& exists);

}  // namespace gpuslot
