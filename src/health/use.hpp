// Which processes are really using which GPU.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

struct Use {
  std::size_t gpu = 0;
  pid_t pid = 0;
  std::string what;  ///< "a compute queue", "900 MiB of its memory"
};

/// What a vendor's library has just said.
struct Sightings {
  Selection asked;  ///< the GPUs whose compute use it knew
  std::vector<Use> uses;
  std::string error;
};
constexpr const char* compute_context = "a compute context";

/// Compute and graphics use of the wanted GPUs. Having a GPU open is not use: every ROCm process opens all that it can
/// reach.
std::vector<Use> find_use(const Inventory& inventory, const std::vector<bool>& wanted, const Sightings& sightings);

/// Only root can see the graphics use of every user, and a hook asks no library, so `check` notes both down.
void publish_use(const Inventory& inventory, const Sightings& sightings);

/// Whether we can see that it is not Xorg and has no card node open.
bool is_no_display_server(pid_t pid);
std::string memory_text(std::uint64_t bytes);

/// The video memory in one descriptor's fdinfo.
std::uint64_t resident_vram(std::string_view fdinfo);

}  // namespace gpuslot
