#include "faults/slot_probe.hpp"
#include "jobs/commands.hpp"
#include "jobs/isolation.hpp"
#include "jobs/work_under_way.hpp"
#include "leases/table.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Asks the service for the process's jobs. If this process is in a pid namespace of its own, only the service can tell
/// which process a pid means.
Leases jobs_of(Connection& service, pid_t pid) {
  const Fd process = open_pidfd(pid);
  if (!process || stored_ids(paths::leases).empty()) return {};
  return std::get<reply::Found>(service.call(request::FindJobs{}, process)).leases;
}

}  // namespace

Job acquire_for(const JobOptions& options, pid_t pid) {
  const std::string name = read_proc(pid, "comm").value_or("");
  Job job = new_job(options, name);
  try {
    StoredInventory stored = load_stored_inventory();
    identify(pid);  // throws if there is no such process
    if (pid == 1 || name == "systemd") {
      throw Error(
          fmt::format("process {} is init or a service manager, so all that it starts would share the GPU", pid),
          "name the worker's own process; in ExecStartPre, use: gpuslot wait", Exit::usage);
    }
    if (!options.standby && !options.for_containers) require_way_past_guard(pid);
    // The GPU of the worker's last job may have died since, and other workers may be waiting for it.
    if (options.standby) release_for(pid);
    // A worker is exempt: what its last job has left on a GPU is no reason to give that GPU to its next job.
    if (!options.standby) ask_for_gpus_in_use(stored.inventory, pid, job.request);
    FrontEnd front_end{.process = pid};
    front_end.before_taking = [&](const Acquired& offered, request::Take& /*take*/) {
      if (!options.standby && !options.for_containers) require_open_gpus(offered, pid);
      return 0;
    };
    take_gpus(job, std::move(stored), options, front_end);
    begin_job(job, options);
    return job;
  } catch (const std::exception& error) {
    give_up(job.service, job.request, error);
    throw;
  }
}

bool release_for(pid_t pid, std::optional<int> exit_code) {
  Connection service;
  const Leases leases = jobs_of(service, pid);
  const Lease* of_another_user = nullptr;
  bool released = false;
  for (const Lease& lease : leases) {
    if (!lease.is_acquired()) continue;
    if (!may_end(lease.holder)) {
      of_another_user = &lease;
      continue;
    }
    const Duration longest =
        2 * time_for_verdict(load_inventory_if_any().value_or(Inventory{}), lease.held.gpus.size());
    const Reply reply = service.call(request::Finish{lease.id, exit_code}, {}, longest);
    for (const auto& line : std::get<reply::Ended>(reply).aftermath.ruling.lines) warn(line);
    released = true;
  }
  if (of_another_user != nullptr && (!released || of_another_user->holder.uid == 0)) {
    throw Error(fmt::format("the lease of {} belongs to {}", of_another_user->describe(),
                            user_name(of_another_user->holder.uid)),
                fmt::format("sudo gpuslot release --pid {}", pid));
  }
  return released;
}

Verdict verdict_for(pid_t pid, int exit_code) {
  Connection service;
  for (const Lease& lease : jobs_of(service, pid)) {
    if (may_end(lease.holder)) return ask_for_verdict(service, load_inventory(), lease, false, exit_code != 0);
  }
  throw Error(fmt::format("process {} holds no job of yours. See: gpuslot status", pid), Exit::never);
}

}  // namespace gpuslot
