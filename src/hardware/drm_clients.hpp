// Finds the processes that hold memory through a render node. Only each process's own entries in /proc show that.
#pragma once

#include "hardware/vendor.hpp"

namespace gpuslot {

struct DrmClient {
  std::size_t gpu = 0;
  pid_t pid = 0;
  std::uint64_t memory = 0;
  bool display_server = false;  ///< the process has the card node open
};

/// Returns the paths that a process has open and that start with `prefix`, keyed by descriptor number. Returns nullopt
/// if we may not look.
std::optional<Variables> open_nodes(pid_t pid, std::string_view prefix);

/// Returns the processes that hold memory on the `wanted` GPUs, as far as we may see them. The search reads every
/// descriptor of every process, which takes a second on a busy host.
std::vector<DrmClient> find_drm_clients(const std::vector<Gpu>& gpus, const Selection& wanted);

/// Returns the bytes that these processes hold on the GPU through its render node. A descriptor that several processes
/// share counts once.
std::uint64_t drm_memory_of(const std::vector<pid_t>& pids, const Gpu& gpu);

/// Returns true only if we can see that the process is not Xorg and has no card node open.
bool is_no_display_server(pid_t pid);

/// Returns the bytes of video memory that one descriptor's fdinfo reports.
std::uint64_t resident_vram(std::string_view fdinfo);

}  // namespace gpuslot
