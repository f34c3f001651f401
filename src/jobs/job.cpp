#include "jobs/job.hpp"

#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "inventory/request.hpp"
#include "leases/table.hpp"
#include "observe/card_work.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// The service warns of any other obstacle, when it meets one.
void warn_if_use_never_shows(const Acquired& held) {
  for (const std::size_t gpu : held.gpus) {
    const std::string obstacle = why_work_never_shows(held.inventory.gpus[gpu]);
    if (!obstacle.empty()) return warn(unreadable_use_warning(held.lease, obstacle));
  }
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
  request::Ask ask = new_request(HolderKind::job, options.requests, options.wait);
  if (!options.id.empty()) ask.id = options.id;
  ask.name = (options.name.empty() ? program : options.name).substr(0, longest_name);
  ask.program = program.substr(0, longest_name);
  ask.words = options.words;
  ask.min_vram = options.min_vram;
  ask.time_limit = options.time_limit;
  ask.idle_limit = options.idle_limit;
  ask.exclusive = options.exclusive;
  ask.selectors = options.selectors;
  ask.fault_code = options.fault_code;
  ask.may_requeue = options.requeues;
  ask.standby = options.standby;
  ask.is_detached = options.is_detached();
  ask.wants_news = options.verbose || isatty(STDERR_FILENO) != 0;
  return {std::move(ask)};
}

// With --probe, a faulty card is given back, and the request keeps the place of its first arrival.
void take_gpus(Job& job, StoredInventory stored, const JobOptions& options, FrontEnd front_end) {
  if (front_end.ancestors.empty()) front_end.ancestors = lineage(front_end.process != 0 ? front_end.process : getpid());
  front_end.queued = options.accepted;
  const Duration start = uptime();
  for (Acquired& held = job.held;; stored = load_stored_inventory()) {
    held = acquire(job.service, std::move(stored), job.request, front_end);
    if (!options.probe) return;
    const Verdict verdict = ask_for_verdict(job.service, held.inventory, held.lease, true, false);
    for (const auto& line : verdict.lines()) warn(line);
    if (!verdict.is_faulty()) return;
    if (!held.is_new || !held.lease.nesting.parent.empty())
      throw Error("the job around this one has a faulty GPU", "end that job, and start it again");
    job.request.gives_back = true;
    if (options.wait) job.request.wait = std::max(start + *options.wait - uptime(), Duration(0));
  }
}

void begin_job(Job& job, const JobOptions& options, const Strings& notes) {
  const Lease& lease = job.held.lease;
  job.gpus = describe_gpus(job.held.inventory, job.held.gpus, lease.isolation == Isolation::fenced);
  job.gpus.variables[job_variable] = lease.id;
  begin_lease(job.service, job.held, notes);
  if (options.accepted) options.accepted();
  if (!job.held.is_new) return;
  if (lease.idle_limit) warn_if_use_never_shows(job.held);
  if (options.time_limit && lease.ends && *lease.ends < lease.since + *options.time_limit) {
    warn(fmt::format("warning: its slot or the job around it limits this job to {}",
                     format_duration(*lease.ends - lease.since)));
  }
}

void wait_for_gpus(const JobOptions& options) {
  Job job = new_job(options, "");
  job.request.only_watches = true;
  take_gpus(job, load_stored_inventory(), options, {});
}

}  // namespace gpuslot
