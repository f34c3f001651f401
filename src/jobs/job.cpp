#include "jobs/job.hpp"

#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "inventory/request.hpp"
#include "leases/job_search.hpp"
#include "leases/log.hpp"
#include "observe/readings.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t longest_name = 256;

FrontEnd front_end_for(const LeaseRequest& request, const JobOptions& options, const NameProcesses& name = {}) {
  return {.ancestors = lineage(request.holder.processes.main.pid),
          .search = {ask_libraries, true},
          .queued =
              [&] {
                if (options.accepted) options.accepted(request);
              },
          .before_taking = name,
          .announce = options.verbose || isatty(STDERR_FILENO) != 0};
}

}  // namespace

JobGpus describe_gpus(const Inventory& inventory, const Selection& gpus, bool fenced) {
  JobGpus described{
      .description = inventory.describe(gpus),
      .variables = fenced ? variables(as_fenced(inventory), gpus, Reach::fenced_job) : host_variables(inventory, gpus)};
  for (const std::size_t gpu : gpus) {
    for (const auto& list : {inventory.gpus[gpu].control, inventory.gpus[gpu].nodes()}) {
      for (const Node& node : list) add_once(described.nodes, node.path);
    }
  }
  described.devices = mapped(requests_for(inventory, gpus), [&](const std::string& request) {
    return fmt::format("{}={}", inventory.settings.kind, request);
  });
  return described;
}

Job new_job(const JobOptions& options, const std::string& program) {
  Job job{new_request({.name = (options.name.empty() ? program : options.name).substr(0, longest_name),
                       .program = program.substr(0, longest_name),
                       .words = options.words},
                      options.needs(), options.wait)};
  if (!options.id.empty()) job.request.id = options.id;
  job.request.time_limit = options.time_limit;
  job.request.idle_limit = options.idle_limit;
  job.request.exclusive = options.exclusive;
  job.request.standby = options.standby;
  return job;
}

// With --probe, a faulty card is given back, and the request goes to the front of the queue.
void take_gpus(Job& job, StoredInventory stored, const JobOptions& options, const NameProcesses& name_late) {
  // No child may have the lock's descriptor: it would keep the lock if we were killed with it.
  const Table table(Table::Access::change);
  for (Acquired& held = job.held;; stored = load_stored_inventory(), job.request.goes_first = true) {
    held = acquire(table, std::move(stored), job.request, front_end_for(job.request, options, name_late));
    if (!options.probe) return;
    const Verdict verdict = verdict_before(held.lease);
    for (const auto& line : verdict.lines()) warn(line);
    if (!verdict.is_faulty()) return;
    if (!held.is_new || !held.lease.nesting.parent.empty())
      throw Error("the job around this one has a faulty GPU", "end that job, and start it again");
    table.remove(held.lease.file);
  }
}

void begin_job(Job& job, const JobOptions& options, const Strings& notes) {
  const Lease& lease = job.held.lease;
  job.gpus = describe_gpus(job.held.inventory, job.held.gpus, lease.isolation == Isolation::fenced);
  job.gpus.variables[job_variable] = lease.id;
  if (options.accepted) options.accepted(job.request);
  if (!job.held.is_new) return;
  record_lease(lease, notes);
  if (options.time_limit && lease.ends && *lease.ends < lease.since + *options.time_limit) {
    warn(fmt::format("warning: its slot or the job around it limits this job to {}",
                     format_duration(*lease.ends - lease.since)));
  }
}

void refuse_job(const Job& job, const std::exception& error) {
  if (job.held.is_new && !job.held.lease.file.empty()) Table(Table::Access::read).remove(job.held.lease.file);
  Event refusal = holder_event("refused", job.request.holder, job.request.needs.requests);
  refusal.id = job.request.id;
  record_refusal(refusal, error);
}

void wait_for_gpus(const JobOptions& options) {
  const LeaseRequest request = new_request({.processes = {identify(getpid())}}, options.needs(), options.wait);
  await(Table(Table::Access::read), load_stored_inventory(), request, front_end_for(request, options));
}

}  // namespace gpuslot
