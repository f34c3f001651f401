#include "jobs/job.hpp"

#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "inventory/request.hpp"
#include "leases/table.hpp"
#include "observe/card_work.hpp"
#include "policy/subset.hpp"
#include "policy/time_limits.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Warns if the idle limit cannot work because one of the GPUs never shows its work. The service warns of any other
/// obstacle, when it meets one.
void warn_if_use_never_shows(const Acquired& held) {
  for (const std::size_t gpu : held.gpus) {
    const std::string obstacle = why_work_never_shows(held.inventory.gpus[gpu]);
    if (obstacle.empty()) continue;
    warn(unreadable_use_warning(held.lease, obstacle));
    return;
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
  ask.vram = options.vram;
  ask.after = options.after;
  ask.goes_first = options.goes_first;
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
  front_end.queued = [&, inventory = options.time_limit && !options.is_detached() ? stored.inventory : Inventory{}] {
    if (options.is_detached()) {
      options.accepted();
    } else if (!job.told_limit) {
      job.told_limit = warn_if_limit_is_cut(inventory, options);
    }
  };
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
    job.request.after.clear();
    if (options.wait) job.request.wait = std::max(start + *options.wait - uptime(), Duration(0));
  }
}

void begin_job(Job& job, const JobOptions& options, const Strings& notes) {
  const Lease& lease = job.held.lease;
  job.gpus = describe_gpus(job.held.inventory, job.held.gpus, lease.isolation == Isolation::fenced);
  job.gpus.variables[job_variable] = lease.id;
  // Inside a job that has a whole GPU, the size is not enforced, and only tells the command what to keep to.
  if (const std::uint64_t vram = options.vram != 0 ? options.vram : lease.needs.vram; vram != 0) {
    job.gpus.variables[vram_variable] = std::to_string(vram);
  } else if (std::getenv(vram_variable) != nullptr) {
    job.gpus.variables[vram_variable].reset();
  }
  begin_lease(job.service, job.held, notes);
  if (options.accepted) options.accepted();
  if (!job.held.is_new) return;
  if (lease.idle_limit) warn_if_use_never_shows(job.held);
  if (options.vram != 0 && lease.share && lease.share->is_unreadable) {
    warn(fmt::format("warning: the job has all of {}, as the memory that each process has there cannot be read",
                     join(lease.held.slots, ", ")));
  }
  const auto limit = lease.ends ? std::optional(*lease.ends - lease.since) : std::nullopt;
  if (limit && limit < options.time_limit && limit != job.told_limit && !lease.is_limit_changed)
    warn(fmt::format("warning: its slot or the job around it limits this job to {}", format_duration(*limit)));
}

std::optional<Duration> warn_if_limit_is_cut(const Inventory& inventory, const JobOptions& options) {
  const Needs needs{.requests = options.requests, .min_vram = options.min_vram, .vram = options.vram};
  // A request that can never be met gets no warning here, since the service will refuse it.
  const auto demand =
      options.time_limit ? if_possible([&] { return demand_of(inventory, needs, host_uid()); }) : std::nullopt;
  const auto shortest = demand ? limit_of_slots(inventory, demand->candidates(inventory)) : std::nullopt;
  if (!shortest || shortest >= options.time_limit) return std::nullopt;
  const bool is_certain = longest_limit_of_slots(inventory, needs, host_uid()) == shortest;
  warn(fmt::format("warning: its slot {} this job to {}, and not {}", is_certain ? "limits" : "may limit",
                   format_duration(*shortest), format_duration(*options.time_limit)));
  return is_certain ? shortest : std::nullopt;
}

void wait_for_gpus(const JobOptions& options) {
  Job job = new_job(options, "");
  job.request.only_watches = true;
  take_gpus(job, load_stored_inventory(), options, {});
}

}  // namespace gpuslot
