#include <algorithm>

#include "confine/fence.hpp"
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
#include "leases/log.hpp"
#include "monitor/monitor.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// podman kills a runtime after 240 s, and the reason would be lost with us.
constexpr Duration longest_wait_under_podman = std::chrono::seconds(230);

/// A fence cannot be loosened, so the first of our entries acts for all of them.
bool is_done_already(const Table& table, const Holder& holder) {
  return std::ranges::any_of(table.read().leases, [&](const Lease& lease) {
    return lease.holder.kind == HolderKind::container && lease.holder.container == holder.container &&
           lease.holder.processes.main == holder.processes.main && lease.holder.uid == holder.uid;
  });
}

/// Returns whether it is fenced.
bool fence_container(pid_t pid, const Acquired& held, const ContainerConfig& config, const DevContents& contents) {
  std::vector<Node> nodes = contents.nodes;
  for (const Node& node : contents.kept_nodes) add_once(nodes, node);
  try {
    fence(own_cgroup_of(pid, "devices"), allowing(nodes, held.inventory));
    return true;
  } catch (const Error&) {
    if (needs_fence(held.inventory, held.gpus, config, is_real_root())) throw;
    return false;
  }
}

DevContents dev_contents(const Acquired& held, const ContainerConfig& config) {
  const Inventory& inventory = held.inventory;
  DevContents contents{.root = config.root,
                       .nodes = container_nodes(inventory, held.gpus),
                       .kept_nodes = kept_nodes(inventory, config),
                       .links = container_links(inventory, held.gpus),
                       .variables = shell_script(container_variables(inventory, held.gpus, config)),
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

void hand_over(const Table& table, Acquired& held, const ContainerConfig& config, const DevFiller& filler) {
  const ProcessId container = held.lease.holder.processes.main;
  const DevContents contents = dev_contents(held, config);
  for (const Node& node : contents.nodes) {
    if (is_real_root() && !config.may_open(node.number)) {
      throw Error(
          fmt::format("the runtime's device rules do not allow '{}', which was not in the CDI spec when the container "
                      "was made. Start it again",
                      node.path));
    }
  }
  // With --cgroups=split or disabled, it stays within the cgroup of the job that we were started in, even a past one.
  const auto is_fenced_off = [&](std::size_t gpu) { return is_hidden(held.inventory.gpus[gpu]); };
  if (std::ranges::any_of(held.gpus, is_fenced_off) &&
      read_proc(container.pid, "cgroup").value_or("").find(paths::job_cgroup) != std::string::npos) {
    throw Error("the container could not open its GPU, as it is inside the fence of another job",
                "start it with: gpuslot run -- podman run ...");
  }
  filler.start(contents);
  const Settings& settings = held.inventory.settings;
  const bool cooperative = settings.isolation == Isolation::cooperative;
  if (cooperative) require_selectors(held.inventory, visible_gpus(held.inventory, held.gpus, config), config);
  if ((!cooperative || settings.deny_unleased) && !fence_container(container.pid, held, config, contents)) {
    held.lease.isolation = Isolation::none;
    table.update(held.lease);
  }
  apply_limits(container.pid, limits(held.inventory, held.gpus));
  filler.finish();
}

/// Keeps `refusal` up to date with what is known of the container, and sets `told` to a podman that is to hear of it.
void start(const HookCall& call, Event& refusal, pid_t& told) {
  const ContainerState state = ContainerState::parse(read_hook_input());
  Holder holder{HolderKind::container, host_uid(), container_name(), state.id};
  refusal = holder_event("refused", holder, call.requests);
  if (state.pid == 0) throw Error("the hook's input has no valid 'pid'");
  holder.processes = {identify(state.pid)};
  DevFiller filler(holder.processes.main);
  const ContainerConfig config = ContainerConfig::load(state);
  refusal.requests = config.requests;
  if (config.requests.empty()) throw Error("the container's prestart hooks ask for no GPU", Exit::usage);

  const pid_t podman = podman_behind_conmon();
  const std::optional<Testbed> testbed = find_testbed(podman);
  if (testbed) told = podman;  // what it prints goes into the job's log, which is all that a tester sees

  const Table table(Table::Access::change);
  if (config.entries > 1 && is_done_already(table, holder)) return;
  const StoredInventory stored = load_stored_inventory();
  foresee_libraries(stored.inventory, config.requests);
  const auto check_fence = [&] {
    if (!will_need_fence(stored.inventory, config.requests, config, is_real_root())) return;
    own_cgroup_of(state.pid, "devices");
    if (!is_real_root()) connect_to_fence_service();
  };
  const Monitor monitor(stored.inventory, exit_code_finder(state.id, testbed.has_value()));
  holder.processes.monitor = identify(monitor.pid());
  Acquired held = acquire_for_container(
      table, stored, config,
      {.holder = holder,
       .longest_wait = config.from_podman ? std::optional(longest_wait_under_podman) : std::nullopt,
       .starting_lease = call.lease,
       .podman = podman,
       .testbed = testbed,
       .before_waiting = check_fence});
  Strings warnings;
  try {
    require_libraries(held.inventory, held.gpus);
    if (call.lease.empty()) {  // or else precreate has seen to the variables
      const Strings from_spec = variables_from_spec(stored.inventory, config.requests);
      require_visible_gpus(held, config, from_spec, testbed);
      warnings = override_warnings(held, config, from_spec);
    }
    hand_over(table, held, config, filler);
  } catch (const std::exception&) {
    table.remove(held.lease.file);  // crun runs no poststop after a failed prestart
    refusal = lease_event("refused", held.lease);
    if (is_ending(state.pid)) throw Error("the container was cancelled or killed while it started. Start it again");
    throw;
  }
  // With no precreate, the log is the only place for them: a runtime drops what a hook prints.
  record_lease(held.lease, warnings);
  monitor.start(held.lease);
}

}  // namespace

void prestart(const HookCall& call) {
  Event refusal;
  pid_t told = 0;
  try {
    start(call, refusal, told);
  } catch (const std::exception& error) {
    if (refusal.type.empty()) refusal = holder_event("refused", {HolderKind::container, host_uid()}, call.requests);
    record_refusal(refusal, error);
    if (told != 0) use_stderr_of(told);
    throw;
  }
}

}  // namespace gpuslot
