// What `--gpu` and `--gpus` ask for together.
#pragma once

#include "sys/text.hpp"

namespace gpuslot::cli {

struct GpuOptions {
  Strings requests;                  ///< from --gpu
  std::optional<std::string> count;  ///< from --gpus
};

/// Throws Exit::usage, with the right spelling, for an index and for a count of what is no pool. It reads the
/// inventory only where that matters, as a slot may be called "1".
Strings requests_from(const GpuOptions& given, std::uint64_t min_vram);

}  // namespace gpuslot::cli
