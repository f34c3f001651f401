// What `--gpu` and `--gpus` ask for together.
#pragma once

#include "sys/text.hpp"

namespace gpuslot::cli {

struct GpuOptions {
  Strings requests;                  ///< from --gpu
  std::optional<std::string> count;  ///< from --gpus
};

/// Returns the requests that `--gpu` and `--gpus` stand for. Throws Exit::usage, with the right spelling as the fix, if
/// a GPU is given by index or a count is asked of something that is not a pool. The inventory is read only where the
/// answer depends on it; for example, a slot may be called "1".
Strings requests_from(const GpuOptions& given, std::uint64_t min_vram);

}  // namespace gpuslot::cli
