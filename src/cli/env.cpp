#include <nlohmann/json.hpp>

#include "cli/job.hpp"
#include "cli/output.hpp"
#include "inventory/grant.hpp"
#include "inventory/store.hpp"
#include "leases/jobs.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

Selection own_gpus(const Inventory& inventory) {
  const auto allocation = find_allocation(lineage(getpid()), inventory);
  const std::vector<Claim> leases = Table(Table::Access::read).read_leases().leases;
  const Claim* job = find_job(leases, getpid(), "");
  if (job == nullptr && !allocation) {
    throw Error("this is in no job that has GPUs from Slurm, HTCondor or gpuslot. To take one: gpuslot run -- COMMAND");
  }
  Selection gpus = inventory.offered();
  std::erase_if(gpus, [&](std::size_t gpu) {
    return (job != nullptr && !contains(inventory.find(job->gpus), gpu)) ||
           (allocation && !contains(inventory.find(allocation->gpus), gpu));
  });
  if (gpus.empty()) throw Error("this job has been given no slot's GPU", Exit::never);
  return gpus;
}

}  // namespace

int env(bool json) {
  const Inventory inventory = load_inventory();
  const Selection gpus = own_gpus(inventory);
  Strings nodes;
  for (const std::size_t gpu : gpus) {
    for (const auto& list : {inventory.gpus[gpu].control, inventory.gpus[gpu].nodes()}) {
      for (const Node& node : list) add_once(nodes, node.path);
    }
  }
  Environment environment = host_variables(inventory, gpus);
  environment["GPUSLOT_NODES"] = join(nodes, ",");
  print(json ? dump_json({{"description", inventory.describe(gpus)},
                          {"nodes", nodes},
                          {"devices", cdi_names(inventory, gpus)},
                          {"variables", variables_json(environment)}},
                         2)
             : shell_script(environment));
  return 0;
}

}  // namespace gpuslot::cli
