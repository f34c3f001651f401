#include "jobs/commands.hpp"
#include "jobs/isolation.hpp"
#include "jobs/work_under_way.hpp"
#include "leases/trust.hpp"
#include "monitor/monitor.hpp"
#include "monitor/termination.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {

Job acquire_for(const JobOptions& options, pid_t pid) {
  const std::string name = read_proc(pid, "comm").value_or("");
  Job job = new_job(options, name);
  try {
    StoredInventory stored = load_stored_inventory();
    Processes& processes = job.request.holder.processes = {identify(pid)};
    if (pid == 1 || name == "systemd") {
      throw Error(
          fmt::format("process {} is init or a service manager, so all that it starts would share the GPU", pid),
          "name the worker's own process; in ExecStartPre, use: gpuslot wait", Exit::usage);
    }
    if (!options.standby && !options.for_containers) require_way_past_guard(pid);
    // The GPU of the worker's last job may have died since, and other workers may be waiting for it.
    if (options.standby) release_for(pid);
    // What a worker's last job has left on a GPU is no reason to give that GPU to its next.
    if (!options.standby) ask_for_gpus_in_use(stored.inventory, job.request);
    const Monitor monitor(stored.inventory, [] { return std::nullopt; });
    processes.monitor = identify(monitor.pid());
    take_gpus(job, std::move(stored), options);
    begin_job(job, options);
    if (job.held.is_new) monitor.start(job.held.lease);
    return job;
  } catch (const std::exception& error) {
    refuse_job(job, error);
    throw;
  }
}

bool release_for(pid_t pid, std::optional<int> exit_code) {
  const TableContents contents = Table(Table::Access::change).read();
  sweep(contents.ended);
  const Lease* of_another_user = nullptr;
  bool released = false;
  for (const Lease& lease : contents.leases) {
    if (!lease.is_acquired() || !is_same_process(lease.holder.processes.main, pid)) continue;
    if (!may_end(lease.holder)) {
      of_another_user = &lease;
      continue;
    }
    dismiss_monitor(lease);
    const auto verdict =
        end_lease(attempt(load_inventory).value_or(Inventory{}), lease, {work_of(exit_code.value_or(0)), exit_code});
    for (const auto& line : verdict.value().lines()) warn(line);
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
  for (const Lease& lease : live_leases()) {
    if (lease.is_job() && is_same_process(lease.holder.processes.main, pid) && may_end(lease.holder))
      return verdict_after(lease, exit_code != 0);
  }
  throw Error(fmt::format("process {} holds no job of yours. See: gpuslot status", pid), Exit::never);
}

}  // namespace gpuslot
