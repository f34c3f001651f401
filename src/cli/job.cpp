#include "cli/job.hpp"

#include <cerrno>
#include <nlohmann/json.hpp>

#include "health/nvml.hpp"
#include "inventory/grant.hpp"
#include "inventory/request.hpp"
#include "inventory/store.hpp"
#include "leases/jobs.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot::cli {
namespace {

/// By a device cgroup, such as Slurm's. The twin answers where the node's own mode would refuse first.
bool is_hidden(const Gpu& gpu) {
  const std::vector<Node> nodes = gpu.nodes();
  if (nodes.empty()) return false;
  return std::ranges::any_of(std::array{nodes[0].path, paths::twin_of(nodes[0].path)}, [](const std::string& path) {
    return access(path.c_str(), R_OK | W_OK) < 0 && errno == EPERM;
  });
}

}  // namespace

Wish job_wish(const GpuOptions& options, const std::string& name, const std::vector<ProcessId>& processes) {
  Wish wish{.claim = new_claim(Kind::job, options.requests, processes),
            .wait = options.wait,
            .origin = processes.front().pid,
            .before_waiting = options.verbose ? tell_of_wait : tell_terminal_of_wait,
            .ask_vendors = ask_nvml};
  wish.claim.name = name.substr(0, 256);
  return wish;
}

Lease take_lease(Sleeper& sleeper, const Wish& wish) {
  try {
    const Table table(Table::Access::change);
    Lease lease = acquire(table, sleeper, load_inventory(), wish);
    try {
      variables(lease.inventory, lease.gpus, Reach::host);
    } catch (const Error&) {
      if (lease.is_new) table.remove(lease.claim);  // no use to a job that cannot be pointed to it
      throw;
    }
    record_lease(lease);
    return lease;
  } catch (const std::exception& error) {
    record_refusal(wish.claim, error);
    throw;
  }
}

Environment host_variables(Inventory inventory, const Selection& gpus) {
  // A runtime counts only the GPUs that it can reach.
  std::map<Vendor, std::set<unsigned>> hidden;
  for (const Gpu& gpu : inventory.gpus) {
    if (gpu.host_index && is_hidden(gpu)) hidden[gpu.vendor].insert(*gpu.host_index);
  }
  for (const std::size_t index : gpus) {
    Gpu& gpu = inventory.gpus[index];
    if (!gpu.host_index) continue;
    const std::set<unsigned>& gone = hidden[gpu.vendor];
    const auto before = static_cast<unsigned>(std::distance(gone.begin(), gone.lower_bound(*gpu.host_index)));
    // One that is itself hidden may still serve the job's containers. Here it gets an index that no GPU has.
    gpu.host_index = gone.contains(*gpu.host_index) ? *gpu.host_index + static_cast<unsigned>(inventory.gpus.size())
                                                    : *gpu.host_index - before;
  }
  return variables(inventory, gpus, Reach::host);
}

Json variables_json(const Environment& environment) {
  Json json;
  for (const auto& [name, value] : environment) json[name] = value ? Json(*value) : Json();
  return json;
}

Strings cdi_names(const Inventory& inventory, const Selection& gpus) {
  return mapped(requests_for(inventory, gpus),
                [&](const std::string& request) { return inventory.settings.kind + "=" + request; });
}

Environment job_variables(const Lease& lease) {
  Environment environment = host_variables(lease.inventory, lease.gpus);
  environment[job_variable] = lease.claim.id;
  return environment;
}

}  // namespace gpuslot::cli
