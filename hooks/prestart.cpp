#include <algorithm>

#include "confine/cgroup.hpp"
#include "confine/limits.hpp"
#include "hooks/dev_directory.hpp"
#include "hooks/isolation.hpp"
#include "hooks/libraries.hpp"
#include "hooks/overrides.hpp"
#include "hooks/passed_nodes.hpp"
#include "hooks/podman.hpp"
#include "hooks/stages.hpp"
#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "leases/table.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// podman kills a runtime after 240 s. The hook gives up before that, or the reason for the failure would be lost.
constexpr Duration longest_wait_under_podman = std::chrono::seconds(230);

/// Returns whether an earlier prestart entry has already got this container its lease. A fence cannot be loosened, so
/// the first of gpuslot's entries acts for all of them.
bool is_done_already(const ContainerState& state) {
  return std::ranges::any_of(live_leases(), [&](const Lease& lease) {
    return lease.holder.kind == HolderKind::container && lease.holder.container == state.id &&
           is_same_process(lease.holder.processes.main, state.pid) && lease.holder.uid == host_uid();
  });
}

FenceWish fence_wish(const Acquired& offered, const ContainerConfig& config) {
  const Settings& settings = offered.inventory.settings;
  if (settings.isolation == Isolation::cooperative && !settings.deny_unleased) return FenceWish::none;
  return needs_fence(offered.inventory, offered.gpus, config, is_real_root()) ? FenceWish::insist : FenceWish::usual;
}

DevContents dev_contents(const Acquired& held, const ContainerConfig& config) {
  const Inventory& inventory = held.inventory;
  DevContents contents{
      .root = config.root,
      .nodes = container_nodes(inventory, held.gpus),
      .kept_nodes = kept_nodes(inventory, config),
      .links = container_links(inventory, held.gpus),
      .variables = shell_script(container_variables(inventory, held.gpus, config, held.lease.needs.vram)),
      .use_twins = !is_real_root() || config.user_namespace,
      .own_dev = config.own_dev};
  for (const Gpu& gpu : inventory.gpus) {
    for (const auto* nodes : {&gpu.control, &gpu.compute, &gpu.vfio_devices}) {
      for (const Node& node : *nodes) {
        if (!contains(contents.nodes, node) && !contains(contents.kept_nodes, node))
          add_once(contents.other_nodes, node);
      }
    }
  }
  return contents;
}

void require_usable_gpus(const Acquired& held, const ContainerConfig& config, pid_t container) {
  for (const Node& node : container_nodes(held.inventory, held.gpus)) {
    if (is_real_root() && !config.may_open(node.number)) {
      throw Error(
          fmt::format("the runtime's device rules do not allow '{}', which was not in the CDI spec when the container "
                      "was made. Start it again",
                      node.path));
    }
  }
  // With --cgroups=split or disabled, the container stays in the cgroup of the job that the hook was started in, even
  // if that job has ended.
  const auto is_fenced_off = [&](std::size_t gpu) { return is_hidden(held.inventory.gpus[gpu]); };
  if (std::ranges::any_of(held.gpus, is_fenced_off) &&
      read_proc(container, "cgroup").value_or("").find(paths::job_cgroup) != std::string::npos) {
    throw Error("the container could not open its GPU, as it is inside the fence of another job",
                "start it with: gpuslot run -- podman run ...");
  }
  if (held.inventory.settings.isolation == Isolation::cooperative)
    require_selectors(held.inventory, visible_gpus(held.inventory, held.gpus, config), config);
}

/// Does the work of prestart. For the caller's error handling, it keeps `ask` up to date with what is known of the
/// container, and sets `told` to the pid of a podman whose standard error is to show a refusal.
void start(const HookCall& call, Connection& service, request::Ask& ask, pid_t& told) {
  const ContainerState state = ContainerState::parse(read_hook_input());
  ask.name = container_name();
  ask.container = state.id;
  if (state.pid == 0) throw Error("the hook's input has no valid 'pid'");
  const ProcessId container = identify(state.pid);
  DevFiller filler(container);
  const ContainerConfig config = ContainerConfig::load(state);
  ask.requests = config.requests;
  if (config.requests.empty()) throw Error("the container's prestart hooks ask for no GPU", Exit::usage);

  const pid_t podman = podman_behind_conmon();
  const std::optional<Testbed> testbed = find_testbed(podman);
  // What podman prints goes into the test job's log, which is all that a tester sees.
  if (testbed) told = podman;

  if (config.entries > 1 && is_done_already(state)) return;
  const StoredInventory stored = load_stored_inventory();
  foresee_libraries(stored.inventory, config.requests);
  // precreate's lease is taken over only while it is still a `starting` lease. Otherwise it has lapsed, or belongs to
  // another start of the container.
  const auto starting = call.lease.empty() ? std::nullopt : live_lease(call.lease);
  if (starting && starting->holder.kind == HolderKind::starting && starting->holder.uid == host_uid())
    ask.id = call.lease;

  Strings warnings;
  bool is_filling = false;
  ContainerRequest request{.ask = ask, .process = state.pid, .podman = podman, .testbed = testbed};
  if (config.from_podman) request.longest_wait = longest_wait_under_podman;
  request.before_waiting = [&] {
    if (will_need_fence(stored.inventory, config.requests, config, is_real_root()))
      own_cgroup_of(state.pid, "devices", host_uid());
  };
  request.before_taking = [&](const Acquired& offered, request::Take& take) {
    require_libraries(offered.inventory, offered.gpus);
    if (call.lease.empty()) {  // otherwise precreate has already checked the variables
      const Strings from_spec = variables_from_spec(stored.inventory, config.requests);
      require_visible_gpus(offered, config, from_spec, testbed);
      warnings = override_warnings(offered, config, from_spec);
    }
    require_usable_gpus(offered, config, state.pid);
    take.fence = fence_wish(offered, config);
    take.kept_nodes = kept_nodes(offered.inventory, config);
    // The filler works while the service raises the fence. If this offer does not hold, a new filler undoes the work
    // for the next offer.
    if (is_filling) {
      const DevFiller previous = std::exchange(filler, DevFiller(container));
      previous.finish();
    }
    is_filling = true;
    filler.start(dev_contents(offered, config));
  };
  const Acquired held = acquire_for_container(service, stored, config, request);
  try {
    if (!is_filling) filler.start(dev_contents(held, config));
    apply_limits(state.pid, limits(held.inventory, held.gpus));
    filler.finish();
  } catch (const Error&) {
    if (is_ending(state.pid)) throw Error("the container was cancelled or killed while it started. Start it again");
    throw;
  }
  // With no precreate, the log is the only place for the warnings, since a runtime drops what a hook prints.
  begin_lease(service, held, warnings);
}

}  // namespace

void prestart(const HookCall& call) {
  Connection service;
  request::Ask ask = new_request(HolderKind::container, call.requests, {});
  pid_t told = 0;
  try {
    start(call, service, ask, told);
  } catch (const std::exception& error) {
    give_up(service, ask, error);  // crun runs no poststop after a failed prestart
    if (told != 0) use_stderr_of(told);
    throw;
  }
}

}  // namespace gpuslot
