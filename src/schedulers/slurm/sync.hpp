#pragma once

#include "schedulers/sync.hpp"

namespace gpuslot::slurm {

/// Slurm cannot be kept off one GPU, so this drains the whole node while any of its GPUs is not free for it.
void sync(bool watch, const std::string& node, const SyncReport& report);

}  // namespace gpuslot::slurm
