#include "jobs/isolation.hpp"

#include "confine/cgroup.hpp"
#include "confine/guard.hpp"
#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "jobs/job_cgroup.hpp"
#include "schedulers/device_policy.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {

void require_no_guard() {
  if (is_guarded()) throw Error("under 'unleased: deny' only a fenced job can open a GPU", "leave out --no-fence");
}

// Only root can ask the guard about another process.
void require_way_past_guard(pid_t pid) {
  if (!is_guard_raised() || (is_real_root() ? is_admitted(cgroup_path_of(pid, "")) : !is_guarded())) return;
  throw Error(
      fmt::format("under 'unleased: deny' process {} could not open its GPU, since a running process cannot be fenced",
                  pid),
      "start the work with gpuslot run; or add --for-containers if only its containers use the GPU");
}

void require_open_gpus(const Acquired& offered, pid_t pid) {
  if (!host_has_cgroup_v2()) return;
  const std::string cgroup = cgroup_path_of(pid, "");
  // Opening the nodes here shows what the other process may open only if both are in the same cgroup.
  const bool is_beside_us = cgroup == cgroup_path_of(getpid(), "");
  const auto is_hidden_here = [&](std::size_t gpu) { return is_hidden(offered.inventory.gpus[gpu]); };
  const bool is_fenced_off = is_beside_us ? std::ranges::any_of(offered.gpus, is_hidden_here)
                                          : is_within_a_job(cgroup) && offered.lease.nesting.parent.empty();
  if (!is_fenced_off) return;
  if (const auto closed = is_beside_us ? closed_by_unit(offered.inventory, offered.gpus) : std::nullopt)
    throw Error(closed->what, closed->fix);
  throw Error(fmt::format("process {} could not open {}, as it is inside the fence of another job", pid,
                          offered.inventory.describe(offered.gpus)),
              "start the work with gpuslot run; or add --for-containers if only its containers use the GPU");
}

void check_access(const Acquired& held, const PendingCommand& command) {
  Strings nodes;
  for (const std::size_t gpu : held.gpus)
    std::ranges::move(nodes_to_try(held.inventory.gpus[gpu]), std::back_inserter(nodes));
  // If this process is denied a node, the command tries it too. The command's cgroup may be outside a fence that is
  // around this process, or be admitted by the guard.
  std::vector<int> errors = mapped(nodes, access_error);
  if (contains(errors, EPERM) && !held.lease.cgroup.empty()) errors = command.access_errors(nodes);
  if (const auto denied = std::ranges::find(errors, EPERM); denied != errors.end()) {
    if (const auto closed = closed_by_unit(held.inventory, held.gpus)) throw Error(closed->what, closed->fix);
    throw Error(fmt::format("the command could not open {}, as a fence around its caller hides {}",
                            held.inventory.describe(held.gpus), basename(nodes.at(denied - errors.begin()))),
                "start it from a shell that no other job or service has fenced");
  }
  const auto is_refused = [](const Node& node) { return access_error(node.path) == EPERM; };
  if (std::ranges::any_of(held.inventory.gpus[held.gpus.at(0)].control, is_refused)) {
    if (const auto closed = closed_by_unit(held.inventory, held.gpus))
      warn(Error("warning: " + closed->what, closed->fix).what());
  }
  // The job's containers still get the GPU, so this is only a warning.
  if (!errors.empty() && errors[0] == EACCES && isatty(STDERR_FILENO) != 0)
    warn(fmt::format("warning: {} may not open {}, so only the job's containers can use it. See: gpuslot doctor",
                     user_name(host_uid()), nodes[0]));
}

}  // namespace gpuslot
