// Who holds memory through a render node. Only their own entries in /proc show it.
#pragma once

#include "hardware/vendor.hpp"

namespace gpuslot {

struct DrmClient {
  std::size_t gpu = 0;
  pid_t pid = 0;
  std::uint64_t memory = 0;
  bool display_server = false;  ///< it has the card node open
};

/// The paths that a process has open and that start so, by descriptor; nothing if we may not look.
std::optional<Variables> open_nodes(pid_t pid, std::string_view prefix);

/// The processes that hold memory on these GPUs, as far as we may see them.
/// It reads every descriptor of every process, which takes a second on a busy host.
std::vector<DrmClient> find_drm_clients(const std::vector<Gpu>& gpus, const Selection& wanted);

/// What these processes have on the GPU through its DRM nodes. A descriptor that several have counts once.
std::uint64_t drm_memory_of(const std::vector<pid_t>& pids, const Gpu& gpu);

/// Whether we can see that it is not Xorg and has no card node open.
bool is_no_display_server(pid_t pid);

/// The video memory in one descriptor's fdinfo.
std::uint64_t resident_vram(std::string_view fdinfo);

}  // namespace gpuslot
