#include "schedulers/allocation.hpp"

#include <algorithm>
#include <functional>

#include "confine/cgroup.hpp"
#include "confine/membership.hpp"
#include "leases/table.hpp"
#include "schedulers/scheduler.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

bool names_a_job(const std::function<bool(const std::string&)>& has_variable) {
  return std::ranges::any_of(schedulers(), [&](const Scheduler& scheduler) {
    return std::ranges::any_of(scheduler.job_variables, has_variable);
  });
}

/// Returns a process's variables, or nullopt unless they are those of a scheduler's job.
std::optional<Variables> job_variables_of(pid_t pid) {
  const std::string block = read_proc(pid, "environ").value_or("");
  if (!names_a_job([&](const std::string& name) { return block.find(name) != std::string::npos; })) return std::nullopt;
  Variables env;
  for (const auto& entry : split(block, '\0')) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string::npos) env.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  if (!names_a_job([&](const std::string& name) { return env.contains(name); })) return std::nullopt;
  // Root, in a prolog or under sudo, opens no file that another user's process names.
  if (is_real_root() && owner_of(fmt::format("/proc/{}", pid)) != 0) {
    for (const Scheduler& scheduler : schedulers()) {
      for (const auto& name : scheduler.file_variables) env[name] = variable_of(getpid(), name);
    }
  }
  return env;
}

}  // namespace

std::optional<Allocation> allocation_in(const Variables& env, const Inventory& inventory, const HostFiles& host) {
  std::optional<Allocation> allocation;
  for (const Scheduler& scheduler : schedulers()) {
    auto gpus = scheduler.gpus_of_job(env, inventory, host);
    if (!gpus) continue;
    std::ranges::sort(*gpus);
    auto ids = mapped(*gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].id; });
    // One scheduler can run inside a job of another's.
    if (allocation) std::erase_if(ids, [&](const GpuId& id) { return !contains(allocation->gpus, id); });
    allocation = {std::string(scheduler.name), std::move(ids),
                  scheduler.sharing_job == nullptr ? "" : scheduler.sharing_job(env)};
  }
  return allocation;
}

bool is_in_a_schedulers_job(const std::vector<pid_t>& pids) {
  return std::ranges::any_of(pids, [](pid_t pid) { return job_variables_of(pid).has_value(); });
}

std::optional<Allocation> find_allocation(const std::vector<pid_t>& pids, const Inventory& inventory) {
  for (const pid_t pid : pids) {
    auto env = job_variables_of(pid);
    if (!env) continue;
    for (const Scheduler& scheduler : schedulers()) {
      if (scheduler.drop_inherited != nullptr) scheduler.drop_inherited(*env, pids);
    }
    return allocation_in(*env, inventory, LiveFiles());
  }
  return std::nullopt;
}

std::optional<Allocation> known_allocation_of(pid_t pid, const Inventory& inventory) {
  const auto find = [&] { return find_allocation(lineage(pid), inventory); };
  return attempt("tell which GPUs a scheduler has given to a process", find).value_or(std::nullopt);
}

bool runs_under_scheduler(std::string_view name, pid_t pid) {
  const auto scheduler = std::ranges::find(schedulers(), name, &Scheduler::name);
  return scheduler != schedulers().end() &&
         (std::ranges::any_of(lineage(pid), scheduler->is_supervisor) || !read_proc(pid, "comm"));
}

std::optional<ProcessId> supervisor_of(const Allocation& allocation, const std::vector<pid_t>& ancestors) {
  const auto scheduler = std::ranges::find(schedulers(), allocation.scheduler, &Scheduler::name);
  if (scheduler == schedulers().end()) return std::nullopt;
  const auto ancestor = std::ranges::find_if(ancestors, scheduler->is_supervisor);
  pid_t pid = ancestor == ancestors.end() ? 0 : *ancestor;
  if (pid == 0 && scheduler->supervisor_by_cgroup != nullptr) pid = scheduler->supervisor_by_cgroup();
  return pid == 0 ? std::nullopt : attempt("find the scheduler's supervisor", [&] { return identify(pid); });
}

void remove_schedulers_cgroups(const std::string& path) {
  if (!exists(cgroup_directory(path))) return;
  for (const Scheduler& scheduler : schedulers()) {
    for (const auto& scope : scheduler.cgroups()) {
      if (!scope.ends_with(".scope")) continue;
      for (std::string each = path; each.starts_with(fmt::format("/{}/", scope)); each = dirname(each)) {
        if (!remove_cgroup(cgroup_directory(each))) return;
      }
    }
  }
}

std::optional<Allocation> find_allocation_in_job(const std::vector<pid_t>& pids, const Inventory& inventory,
                                                 const std::string& named_job) {
  try {
    return find_allocation(pids, inventory);
  } catch (const Error&) {
    const Leases leases = live_leases();
    const Lease* job = own_job(leases, named_job);
    if (job == nullptr || !job->needs.allocation) throw;
    return job->needs.allocation;
  }
}

}  // namespace gpuslot
