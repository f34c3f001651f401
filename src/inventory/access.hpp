// The nodes, variables and limits that a holder of some GPUs is given. The CDI spec, the hooks and `run` all take them
// from here.
#pragma once

#include "hardware/vendor.hpp"
#include "inventory/inventory.hpp"
#include "inventory/request.hpp"

namespace gpuslot {

/// Returns what a container can reach under the configured isolation.
Reach container_reach(const Inventory& inventory);

/// Returns the nodes of a container that holds these GPUs, control nodes first.
std::vector<Node> container_nodes(const Inventory& inventory, const Selection& selection);

/// Returns a GPU's own nodes, and the control nodes that it shares with other GPUs.
std::vector<Node> own_and_control_nodes(const Gpu& gpu);
/// Returns the nodes of the GPUs that are in no slot, and all control nodes. A node that is also an offered GPU's own
/// is left out.
std::vector<Node> nodes_of_excluded_gpus(const Inventory& inventory);

/// An entry of /dev/dri/by-path.
struct Link {
  std::string name;
  std::string target;
};
std::vector<Link> container_links(const Inventory& inventory, const Selection& selection);

/// Returns only the vendors' variables, which select the GPUs.
Environment selector_variables(const Inventory& inventory, const Selection& selection, Reach reach);
/// Returns all of a holder's variables: the vendors', those for graphics, GPUSLOT_*, and the slots' own `env`.
Environment variables(const Inventory& inventory, const Selection& selection, Reach reach);
/// Returns the inventory to pass to longest_lists and advance_variables. With many GPUs, `selectors: auto` becomes
/// `all`: lists that differ between the spec's devices would make the spec, which podman parses at each start, twice as
/// large.
Inventory as_in_spec(Inventory inventory);
/// Returns the vendors' variables, each listing as many GPUs as a container could have. If a container has several CDI
/// devices, the last device's value wins, so each device must list that many. The runtimes stop at the first index that
/// they do not have.
Environment longest_lists(const Inventory& inventory);
/// Returns the variables of a CDI device, which are fixed before the lease is taken. `lists` comes from longest_lists.
Variables advance_variables(const Inventory& inventory, const Demand& demand, const Environment& lists);
/// Returns lines for a POSIX shell that export or unset the variables.
std::string shell_script(const Environment& environment);

/// Returns the inventory as it is for a holder behind a fence, whatever isolation the containers have.
Inventory as_fenced(Inventory inventory);

/// Returns the union of the slots' CPUs and the sum of their memory. One slot without a limit lifts that limit.
Limits limits(const Inventory& inventory, const Selection& selection);

struct MachineSize {
  std::size_t cpus = 1;
  std::uint64_t memory = 0;
};

/// Returns the size of a virtual machine with these GPUs, which is the `cpus` and `memory` of their slots. Where those
/// are not set, the slots for virtual machines divide three quarters of the host among them.
MachineSize machine_size(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
