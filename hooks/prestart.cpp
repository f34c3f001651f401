#include <algorithm>

#include "fence/fence.hpp"
#include "fence/limits.hpp"
#include "hooks/dev_folder.hpp"
#include "hooks/isolation.hpp"
#include "hooks/stages.hpp"
#include "inventory/grant.hpp"
#include "inventory/store.hpp"
#include "leases/acquire.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// podman kills a runtime after 240 s, and the reason would be lost with us.
constexpr Duration podman_patience = std::chrono::seconds(230);

/// A fence cannot be loosened, so the first of our entries acts for all of them.
bool is_done_already(const Table& table, const Claim& claim) {
  return std::ranges::any_of(table.read_leases().leases, [&](const Claim& lease) {
    return lease.kind == Kind::container && lease.container == claim.container && lease.processes == claim.processes;
  });
}

Allowed allowing(const std::vector<Node>& nodes, const Inventory& inventory) {
  Allowed allowed{mapped(nodes, [](const Node& node) { return node.number; })};
  for (const Gpu& gpu : inventory.gpus) {
    for (const Node& node : gpu.compute) {
      if (!contains(gpu_majors, node.number.major)) add_once(allowed.more_majors, node.number.major);
    }
  }
  return allowed;
}

/// Returns whether it is fenced.
bool fence_container(pid_t pid, const Lease& lease, const ContainerConfig& config, const std::vector<Node>& nodes) {
  try {
    fence(own_cgroup_of(pid, "devices"), allowing(nodes, lease.inventory));
    return true;
  } catch (const Error&) {
    if (needs_fence(lease.inventory, lease.gpus, config, is_real_root())) throw;
    return false;
  }
}

DevContents dev_contents(const Lease& lease, const ContainerConfig& config) {
  const Inventory& inventory = lease.inventory;
  DevContents contents{.root = config.root,
                       .nodes = container_nodes(inventory, lease.gpus),
                       .links = container_links(inventory, lease.gpus),
                       .variables = shell_script(variables(inventory, lease.gpus, container_reach(inventory))),
                       .use_twins = !is_real_root() || config.user_namespace};
  for (const Gpu& gpu : inventory.gpus) {
    for (const auto* nodes : {&gpu.control, &gpu.compute}) {
      for (const Node& node : *nodes) {
        if (!contains(contents.nodes, node)) add_once(contents.other_nodes, node);
      }
    }
  }
  return contents;
}

void hand_over(const Table& table, Lease& lease, const ContainerConfig& config, DevFiller& filler) {
  const ProcessId container = lease.claim.processes.front();
  const DevContents contents = dev_contents(lease, config);
  for (const Node& node : contents.nodes) {
    if (is_real_root() && !config.may_open(node.number)) {
      throw Error("the runtime's device rules do not allow " + quote(node.path) +
                  ", which was not in the CDI spec when the container was made. Start it again");
    }
  }
  if (config.own_dev) filler.start(contents);
  if (lease.inventory.settings.isolation == Isolation::cooperative) {
    require_selectors(lease.inventory, lease.gpus, config);
  } else if (!fence_container(container.pid, lease, config, contents.nodes)) {
    const auto lock = table.lock();
    lease.claim.isolation = "none";
    table.store(lease.claim);
  }
  apply_limits(container.pid, limits(lease.inventory, lease.gpus));
  if (config.own_dev) filler.finish();
}

void start(const HookCall& call, Claim& claim) {
  const ContainerState state = ContainerState::parse(read_hook_input());
  claim.container = state.id;
  claim.name = container_name();
  if (state.pid == 0) throw Error("the hook's input has no valid 'pid'");
  claim.processes = {identify(state.pid)};
  DevFiller filler(claim.processes.front());
  const ContainerConfig config = ContainerConfig::load(state);
  claim.requests = config.requests;
  if (config.requests.empty()) throw Error("the container's prestart hooks ask for no GPU", Exit::usage);

  const Table table(Table::Access::change);
  if (config.entries > 1 && is_done_already(table, claim)) return;
  const Inventory inventory = load_inventory();
  claim.id = call.lease;
  Wish wish{.claim = claim, .wait = inventory.settings.wait, .origin = getppid(), .job = config.job};
  if (config.from_podman) wish.wait = std::min(inventory.settings.wait, podman_patience);
  wish.before_waiting = [&](const std::string&) {
    // Better refused now than after the wait.
    if (!will_need_fence(inventory, config.requests, config, is_real_root())) return;
    own_cgroup_of(state.pid, "devices");
    if (!is_real_root()) connect_to_fence_service();
  };
  Sleeper sleeper;
  Lease lease = acquire(table, sleeper, inventory, wish);
  claim = lease.claim;
  try {
    hand_over(table, lease, config, filler);
  } catch (const std::exception&) {
    table.remove(lease.claim);  // crun runs no poststop after a failed prestart
    throw;
  }
  record_lease(lease);
}

}  // namespace

void prestart(const HookCall& call) {
  Claim claim = new_claim(Kind::container, call.requests, {});
  try {
    start(call, claim);
  } catch (const std::exception& error) {
    record_refusal(claim, error);
    throw;
  }
}

}  // namespace gpuslot
