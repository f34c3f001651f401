// For libFuzzer. FUZZ_TARGET names the target.
#include <cstdint>
#include <cstdlib>

#include "targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto& target = gpuslot::testing::fuzz_targets().at(std::getenv("FUZZ_TARGET"));
  target(std::string(reinterpret_cast<const char*>(data), size));
  return 0;
}
