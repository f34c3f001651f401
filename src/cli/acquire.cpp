// `acquire`, `release` and `wait`.
#include <nlohmann/json.hpp>

#include "cli/job.hpp"
#include "cli/output.hpp"
#include "inventory/grant.hpp"
#include "inventory/store.hpp"
#include "sys/error.hpp"

namespace gpuslot::cli {
namespace {

std::string as_json(const Lease& lease) {
  const Inventory& inventory = lease.inventory;
  return dump_json({{"job", lease.claim.id},
                    {"description", inventory.describe(lease.gpus)},
                    {"devices", cdi_names(inventory, lease.gpus)},
                    {"variables", variables_json(job_variables(lease))}},
                   2);
}

}  // namespace

int acquire(const GpuOptions& options, pid_t pid, bool json) {
  Sleeper sleeper;
  const Lease lease = take_lease(sleeper, job_wish(options, read_proc(pid, "comm").value_or(""), {identify(pid)}));
  print(json ? as_json(lease) : shell_script(job_variables(lease)));
  return 0;
}

int release(pid_t pid) {
  const Table table(Table::Access::change);
  const Claims claims = table.read_leases();
  table.sweep(claims);
  for (const Claim& lease : claims.leases) {
    // Only what `acquire` took: the lease of `run` or of a container ends with its processes.
    if (!lease.is_acquired() || !is_same_process(lease.processes.front(), pid)) continue;
    if (!table.release(lease) && errno != ENOENT) {
      throw Error("the lease of " + lease.holder() + " belongs to " + user_name(lease.uid) +
                  ". Fix: sudo gpuslot release --pid " + std::to_string(pid));
    }
  }
  return 0;
}

int wait(const GpuOptions& options) {
  await(Table(Table::Access::read), load_inventory(), job_wish(options, "", {identify(getpid())}));
  return 0;
}

}  // namespace gpuslot::cli
