#include "jobs/job.hpp"

#include <cerrno>

#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "inventory/request.hpp"
#include "leases/job_search.hpp"
#include "leases/log.hpp"
#include "monitor/watcher.hpp"
#include "observe/host_status.hpp"
#include "observe/observe.hpp"
#include "schedulers/allocation.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t longest_name = 256;

JobGpus describe_gpus(const Inventory& inventory, const Selection& gpus) {
  JobGpus described{.description = inventory.describe(gpus), .variables = host_variables(inventory, gpus)};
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

/// Our variables for the host list the GPUs in slot order. Behind a fence, and under a scheduler's, they are in the
/// driver's.
std::vector<NumberedGpu> number_gpus(const Inventory& inventory, const Selection& gpus, Environment for_host) {
  std::vector<NumberedGpu> numbered;
  for (const Vendor& vendor : vendors()) {
    Selection theirs = gpus;
    std::erase_if(
        theirs, [&](std::size_t gpu) { return inventory.gpus[gpu].vendor != vendor.name || inventory.gpus[gpu].npu; });
    const char* given = std::getenv(vendor.selector.c_str());
    if (given == nullptr || for_host[vendor.selector] != given) {
      std::ranges::stable_sort(theirs, {}, [&](std::size_t gpu) { return inventory.gpus[gpu].host_index; });
    }
    for (std::size_t index = 0; index < theirs.size(); ++index) {
      const Gpu& gpu = inventory.gpus[theirs[index]];
      numbered.push_back({gpu.arch.empty() ? gpu.vendor : gpu.arch, index});
    }
  }
  return numbered;
}

/// Works out the caller's job and allocation, and passes them to acquire or await.
template <typename Action>
auto submit(Action action, const Table& table, StoredInventory stored, LeaseRequest request,
            const JobOptions& options) {
  std::vector<pid_t> pids = lineage(request.holder.processes.front().pid);
  FrontEnd front_end = front_end_for(table, {ask_libraries, true}, pids);
  front_end.announce = options.verbose || isatty(STDERR_FILENO) != 0;
  // A scheduler's prolog acquires for another pid, so read our own environment last.
  add_once(pids, getpid());
  request.needs.allocation = find_allocation_in_job(pids, stored.inventory);
  overlook_cotenants(request.needs.allocation, front_end);
  return action(table, std::move(stored), std::move(request), front_end);
}

/// With --probe, a faulty card is given back, and the request goes to the front of the queue.
Acquired acquire_working(const Table& table, StoredInventory stored, LeaseRequest request, const JobOptions& options) {
  for (;; stored = load_stored_inventory(), request.goes_first = true) {
    Acquired held = submit(acquire, table, std::move(stored), request, options);
    if (!options.probe) return held;
    const Verdict verdict = verdict_before(held.lease);
    for (const auto& line : verdict.lines()) warn(line);
    if (!verdict.is_faulty()) return held;
    if (held.is_new) table.remove(held.lease.file);
    if (!held.is_new || !held.lease.parent.empty())
      throw Error("the job around this one has a faulty GPU", "end that job, and start it again");
  }
}

Leases leases_acquired_for(const Leases& leases, pid_t pid) {
  Leases found;
  std::ranges::copy_if(leases, std::back_inserter(found), [&](const Lease& lease) {
    return lease.is_acquired() && is_same_process(lease.holder.processes.front(), pid);
  });
  return found;
}

bool is_ours_to_end(const Lease& lease) { return lease.owner == geteuid() || geteuid() == 0; }

}  // namespace

Job start_job(const JobOptions& options, const std::string& name, const JobSteps& steps) {
  LeaseRequest request = new_request({.name = (options.name.empty() ? name : options.name).substr(0, longest_name)},
                                     options.needs(), options.wait);
  request.time_limit = options.time_limit;
  request.exclusive = options.exclusive;
  request.standby = options.standby;
  try {
    StoredInventory stored = load_stored_inventory();
    steps.before(stored.inventory, request);
    // Only now: a child that had the lock's descriptor would keep the lock if we were killed with it.
    const Table table(Table::Access::change);
    Job job{acquire_working(table, std::move(stored), request, options)};
    try {
      job.gpus = describe_gpus(job.held.inventory, job.held.gpus);
      if (steps.after) steps.after(job);
    } catch (const Error&) {
      if (job.held.is_new) table.remove(job.held.lease.file);  // no use to a job that cannot be pointed to it
      throw;
    }
    const Lease& lease = job.held.lease;
    job.gpus.variables[job_variable] = lease.id;
    if (job.held.is_new) record_lease(lease);
    if (job.held.is_new && options.time_limit && lease.ends && *lease.ends < lease.since + *options.time_limit) {
      warn(fmt::format("warning: its slot or the job around it limits this job to {}",
                       format_duration(*lease.ends - lease.since)));
    }
    return job;
  } catch (const std::exception& error) {
    Event refusal = holder_event("refused", request.holder, options.requests);
    refusal.id = request.id;
    record_refusal(refusal, error);
    throw;
  }
}

Job acquire_for(const JobOptions& options, pid_t pid) {
  std::optional<HolderWatcher> watcher;
  const auto name_process = [&](const Inventory& inventory, LeaseRequest& request) {
    request.holder.processes = {identify(pid)};
    if (is_service_manager(pid)) {
      throw Error(
          fmt::format("process {} is init or a service manager, so all that it starts would share the GPU", pid),
          "name the worker's own process; in ExecStartPre, use: gpuslot wait", Exit::usage);
    }
    // The GPU of the worker's last job may have died since, and other workers may be waiting for it.
    if (options.standby) release_for(pid);
    request.watcher = watcher.emplace(inventory, [] { return std::nullopt; }).id();
  };
  Job job = start_job(options, read_proc(pid, "comm").value_or(""), {name_process});
  if (job.held.is_new) watcher->start(job.held.lease);
  return job;
}

bool release_for(pid_t pid, std::optional<int> exit_code) {
  const Table table(Table::Access::change);
  const TableContents contents = table.read();
  table.sweep(contents, {});
  const Lease* of_another_user = nullptr;
  bool released = false;
  const Leases leases = leases_acquired_for(contents.leases, pid);
  for (const Lease& lease : leases) {
    if (is_ours_to_end(lease) && exists(paths::inventory) &&
        needs_verdict(load_inventory(), lease, exit_code.value_or(0))) {
      for (const auto& line : verdict_after(lease, exit_code.value_or(0)).lines()) warn(line);
    }
    if (table.release(lease, "", exit_code) || errno == ENOENT) {
      dismiss_watcher(lease);
      released = true;
    } else {
      of_another_user = &lease;
    }
  }
  if (of_another_user != nullptr && (!released || of_another_user->holder.uid == 0)) {
    throw Error(fmt::format("the lease of {} belongs to {}", of_another_user->describe(),
                            user_name(of_another_user->holder.uid)),
                fmt::format("sudo gpuslot release --pid {}", pid));
  }
  return released;
}

Verdict verdict_for(pid_t pid, int exit_code) {
  for (const Lease& lease : Table(Table::Access::read).read().leases) {
    if (lease.is_job() && is_same_process(lease.holder.processes.front(), pid) && is_ours_to_end(lease))
      return verdict_after(lease, exit_code);
  }
  throw Error(fmt::format("process {} holds no job of yours. See: gpuslot status", pid), Exit::never);
}

void wait_for_gpus(const JobOptions& options) {
  submit(await, Table(Table::Access::read), load_stored_inventory(),
         new_request({.processes = {identify(getpid())}}, options.needs(), options.wait), options);
}

JobGpus own_gpus() {
  const Inventory stored = load_inventory();
  const std::vector<pid_t> ancestors = lineage(getpid());
  const auto allocation = find_allocation_in_job(ancestors, stored);
  const Table table(Table::Access::read);
  const Leases leases = table.read().leases;
  const Lease* job = find_job(leases, ancestors);
  if (job == nullptr && !allocation) {
    throw Error("this is in no job that has GPUs from a scheduler or gpuslot. To take one: gpuslot run -- COMMAND");
  }
  Selection gpus = stored.offered();
  std::erase_if(gpus, [&](std::size_t gpu) {
    return (job != nullptr && !contains(stored.find(job->gpus), gpu)) ||
           (allocation && !contains(stored.find(allocation->gpus), gpu));
  });
  if (gpus.empty()) throw Error("this job has been given no slot's GPU", "ask the scheduler for one", Exit::never);
  JobGpus described = describe_gpus(as_observed(stored, observe_conditions(table, stored, {}, {})), gpus);
  described.numbered = number_gpus(stored, gpus, described.variables);
  described.gpus = mapped(gpus, [&](std::size_t gpu) { return stored.gpus[gpu]; });
  if (std::ranges::all_of(described.gpus, &Gpu::vfio)) {
    MachineSize& size = described.machine.emplace(machine_size(stored, gpus));
    // A fenced job's limit must cover QEMU itself too.
    if (job != nullptr && job->isolation != "none" && limits(stored, gpus).memory != 0)
      size.memory -= std::min<std::uint64_t>(size.memory / 2, 512 * mebibyte);
  }
  described.variables["GPUSLOT_NODES"] = join(described.nodes, ",");
  return described;
}

}  // namespace gpuslot
