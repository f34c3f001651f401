#include "jobs/isolation.hpp"

#include "confine/fence.hpp"
#include "confine/guard.hpp"
#include "confine/limits.hpp"
#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "policy/tree.hpp"
#include "schedulers/allocation.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

Strings cgroups_around(const Lease& lease) {
  const Leases leases = lease.nesting.parent.empty() ? Leases{} : live_leases();
  Strings cgroups;
  for (const Lease& job : leases) {
    if (is_inside(lease, job, leases)) cgroups.push_back(job.cgroup);
  }
  return cgroups;
}

}  // namespace

std::optional<JobCgroup> cgroup_for(const Job& job, const Inventory& inventory, const JobOptions& options) {
  if (options.no_fence && is_guarded())
    throw Error("under 'unleased: deny' only a fenced job can open a GPU", "leave out --no-fence");
  if (!options.fence && (options.no_fence || !inventory.settings.jobs.fenced)) return std::nullopt;
  if (jobs_can_have_cgroups()) return JobCgroup(job.request.id, is_in_a_schedulers_job(lineage(getpid())));
  if (!options.fence) return std::nullopt;
  throw Error("a job can be fenced only where cgroup v2 can be written",
              "boot with systemd.unified_cgroup_hierarchy=1");
}

Strings confine(JobCgroup& cgroup, Acquired& held, bool insists) {
  Lease& lease = held.lease;
  const pid_t command = lease.holder.processes.main.pid;
  cgroup.enter(command, lease.file, held.inventory, held.gpus, cgroups_around(lease));
  Strings notes;
  try {
    if (!cgroup.path().empty())
      fence(own_cgroup_of(command, "devices"),
            allowing(container_nodes(as_fenced(held.inventory), held.gpus), held.inventory));
  } catch (const Error& error) {
    if (error.code() != Exit::never) throw;
    if (insists)
      throw Error("the kernel allows no fence here: " + error.cause(),
                  "inside a scheduler's job, have it constrain devices and ask for --gpu all; or leave out --fence");
    notes.push_back("not fenced: " + error.cause());
    lease.isolation = Isolation::none;
  }
  if (std::exchange(lease.cgroup, cgroup.path()) != cgroup.path() || !notes.empty())
    Table(Table::Access::change).update(lease);
  try {
    apply_limits(command, cgroup.limits_for(held.inventory, held.gpus));
  } catch (const Error& error) {
    if (insists) throw;
    warn(notes.emplace_back(fmt::format("warning: the job runs without its slot's limits: {}", error.what())));
  }
  return notes;
}

// Only root can ask the guard about another process.
void require_way_past_guard(pid_t pid) {
  if (!is_guard_raised() || (is_real_root() ? is_admitted(cgroup_path_of(pid, "")) : !is_guarded())) return;
  throw Error(
      fmt::format("under 'unleased: deny' process {} could not open its GPU, since a running process cannot be fenced",
                  pid),
      "start the work with gpuslot run; or add --for-containers if only its containers use the GPU");
}

void check_access(const Acquired& held, const Monitor& monitor) {
  Strings nodes;
  for (const std::size_t gpu : held.gpus)
    std::ranges::move(nodes_to_try(held.inventory.gpus[gpu]), std::back_inserter(nodes));
  const std::vector<int> errors =
      held.lease.cgroup.empty() ? mapped(nodes, access_error) : monitor.access_errors(nodes);
  if (const auto denied = std::ranges::find(errors, EPERM); denied != errors.end()) {
    throw Error(fmt::format("the command could not open {}, as a fence around its caller hides {}",
                            held.inventory.describe(held.gpus), basename(nodes.at(denied - errors.begin()))),
                "start it from a shell that no other job or service has fenced");
  }
  // Its containers get the GPU all the same, so this is no refusal.
  if (!errors.empty() && errors[0] == EACCES && isatty(STDERR_FILENO) != 0)
    warn(fmt::format("warning: {} may not open {}, so only the job's containers can use it. See: gpuslot doctor",
                     user_name(host_uid()), nodes[0]));
}

}  // namespace gpuslot
