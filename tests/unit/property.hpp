#pragma once

#include <rapidcheck.h>

#include <cstdlib>

namespace gpuslot::testing {

/// Checks a property with a fixed seed. Set RC_PARAMS to try others, as in RC_PARAMS="seed=7 max_success=10000".
template <typename Property>
bool holds(Property property) {
  setenv("RC_PARAMS", "seed=1", 0);
  return rc::check(property);
}

/// From 0 up to, and not including, `end`, whatever size RapidCheck has reached.
inline unsigned below(std::size_t end) {
  return *rc::gen::resize(100, rc::gen::inRange(0U, static_cast<unsigned>(end)));
}

}  // namespace gpuslot::testing
