#pragma once

#include "inventory/inventory.hpp"
#include "sys/finding.hpp"

namespace gpuslot::slurm {

/// Whether Slurm, if it hands out GPUs here, has the right ones and keeps jobs to theirs.
void examine(const Inventory& inventory, Findings& findings);

}  // namespace gpuslot::slurm
