#include "cli/job.hpp"

#include "inventory/grant.hpp"
#include "inventory/store.hpp"
#include "leases/jobs.hpp"

namespace gpuslot::cli {

Wish job_wish(const GpuOptions& options, const std::string& name, const std::vector<ProcessId>& processes) {
  Wish wish{.claim = new_claim(Kind::job, options.requests, processes),
            .wait = options.wait,
            .origin = processes.front().pid,
            .before_waiting = options.verbose ? tell_of_wait : tell_terminal_of_wait};
  wish.claim.name = name.substr(0, 256);
  return wish;
}

Lease take_lease(Sleeper& sleeper, const Wish& wish) {
  try {
    Lease lease = acquire(Table(Table::Access::change), sleeper, load_inventory(), wish);
    record_lease(lease);
    return lease;
  } catch (const std::exception& error) {
    record_refusal(wish.claim, error);
    throw;
  }
}

Environment job_variables(const Lease& lease) {
  Environment environment = variables(lease.inventory, lease.gpus, Reach::all_gpus);
  environment[job_variable] = lease.claim.id;
  return environment;
}

}  // namespace gpuslot::cli
