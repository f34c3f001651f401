// Each of our parsers as a function of any bytes. The fuzzer drives one; the unit tests replay tests/fuzz/inputs.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace gpuslot::testing {

/// A refusal is no finding. A target throws only if a parser gave a wrong answer, or an error that is not ours.
const std::map<std::string, std::function<void(const std::string&)>>& fuzz_targets();

}  // namespace gpuslot::testing
