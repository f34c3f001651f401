#include "inventory/host_variables.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "inventory/access.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

bool is_in_a_jobs_cgroup() {
  return read_proc(getpid(), "cgroup").value_or("").find(paths::job_cgroup) != std::string::npos;
}

}  // namespace

Strings nodes_to_try(const Gpu& gpu) {
  const std::vector<Node> nodes = gpu.nodes();
  return nodes.empty() ? Strings{} : Strings{nodes[0].path, paths::twin_of(nodes[0].path)};
}

Strings files_of_gpus(const Inventory& inventory, const Selection& gpus) {
  Strings files;
  for (const std::size_t gpu : gpus) {
    for (const Node& node : inventory.gpus[gpu].nodes())
      files.insert(files.end(), {node.path, paths::twin_of(node.path)});
  }
  return files;
}

bool is_guarded() { return access_error(paths::guard_canary) == EPERM; }

// The guard gives EPERM too, so a fence has to be told from it. A job's fence is known by this process being in a job's
// cgroup. A scheduler's filter also refuses to say whether the node exists, which the guard never does.
bool is_hidden(const Gpu& gpu) {
  const Strings paths = nodes_to_try(gpu);
  if (paths.empty() || access_error(paths.back()) == 0) return false;  // the twin answers for both paths
  return std::ranges::any_of(paths, [](const std::string& path) {
    const int error = access_error(path);
    return (error == EPERM && (!is_guarded() || is_in_a_jobs_cgroup())) ||
           (contains(std::array{EPERM, EACCES}, error) && access(path.c_str(), F_OK) < 0 && errno == EPERM);
  });
}

Environment host_variables(Inventory inventory, const Selection& gpus, bool others_hidden) {
  // A runtime counts only the GPUs that it can reach.
  std::map<std::string, std::set<unsigned>> hidden;
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (gpu.host_index && ((others_hidden && !contains(gpus, index)) || is_hidden(gpu)))
      hidden[gpu.vendor].insert(*gpu.host_index);
  }
  for (const std::size_t index : gpus) {
    Gpu& gpu = inventory.gpus[index];
    if (!gpu.host_index) continue;
    const std::set<unsigned>& gone = hidden[gpu.vendor];
    const auto before = static_cast<unsigned>(std::distance(gone.begin(), gone.lower_bound(*gpu.host_index)));
    // A GPU that is hidden from this process may still serve the job's containers. Here it gets an index that no GPU
    // has.
    gpu.host_index = gone.contains(*gpu.host_index) ? *gpu.host_index + static_cast<unsigned>(inventory.gpus.size())
                                                    : *gpu.host_index - before;
  }
  return variables(inventory, gpus, Reach::host);
}

}  // namespace gpuslot
