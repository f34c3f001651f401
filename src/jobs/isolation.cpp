#include "jobs/isolation.hpp"

#include "confine/cgroup.hpp"
#include "confine/guard.hpp"
#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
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

void check_access(const Acquired& held, const PendingCommand& command) {
  Strings nodes;
  for (const std::size_t gpu : held.gpus)
    std::ranges::move(nodes_to_try(held.inventory.gpus[gpu]), std::back_inserter(nodes));
  // The command's cgroup may be outside a fence that is round us, or be admitted by the guard.
  std::vector<int> errors = mapped(nodes, access_error);
  if (contains(errors, EPERM) && !held.lease.cgroup.empty()) errors = command.access_errors(nodes);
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
