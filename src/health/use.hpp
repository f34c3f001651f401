// Which processes are really using which GPU.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

struct Use {
  std::size_t gpu = 0;
  pid_t pid = 0;
  std::string what;  ///< "a compute queue", "900 MiB of its memory"
};

/// Compute and graphics use of the wanted GPUs. Having a GPU open is not use: every ROCm process opens all that it can
/// reach.
std::vector<Use> find_use(const Inventory& inventory, const std::vector<bool>& wanted);

/// Only root can see the graphics use of every user, so `check` notes it down for the others.
void publish_graphics_use(const Inventory& inventory);

/// The video memory in one descriptor's fdinfo.
std::uint64_t resident_vram(std::string_view fdinfo);

}  // namespace gpuslot
