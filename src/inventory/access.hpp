// What a holder of some GPUs is given. The CDI spec, the hooks and `run` all take it from here.
#pragma once

#include "hardware/vendor.hpp"
#include "inventory/inventory.hpp"
#include "inventory/request.hpp"

namespace gpuslot {

/// What a container can reach under the configured isolation.
Reach container_reach(const Inventory& inventory);

/// The nodes of a container that holds these GPUs, control nodes first.
std::vector<Node> container_nodes(const Inventory& inventory, const Selection& selection);

/// A GPU's own nodes, and the control nodes that it has in common with others.
std::vector<Node> own_and_control_nodes(const Gpu& gpu);
/// Those of the GPUs that are in no slot, but for any that is also an offered GPU's own.
std::vector<Node> nodes_of_excluded_gpus(const Inventory& inventory);

/// An entry of /dev/dri/by-path.
struct Link {
  std::string name;
  std::string target;
};
std::vector<Link> container_links(const Inventory& inventory, const Selection& selection);

/// The vendors' variables alone.
Environment selector_variables(const Inventory& inventory, const Selection& selection, Reach reach);
/// The vendors' variables, those for graphics, GPUSLOT_*, and the slots' own `env`.
Environment variables(const Inventory& inventory, const Selection& selection, Reach reach);
/// The inventory for the two functions below. With many GPUs it has `selectors: all` in the place of `auto`: lists that
/// differ between the spec's devices would make the spec, which podman parses at each start, twice as large.
Inventory as_in_spec(Inventory inventory);
/// Of several CDI devices in one container the last one's value wins, so each lists as many GPUs as there could be.
/// The runtimes stop at the first index that they do not have.
Environment longest_lists(const Inventory& inventory);
/// The variables of a CDI device, which are fixed before the lease is taken.
Variables advance_variables(const Inventory& inventory, const Demand& demand, const Environment& lists);
/// Lines for a POSIX shell.
std::string shell_script(const Environment& environment);

/// The inventory as it is for a holder behind a fence, whatever the containers' isolation.
Inventory as_fenced(Inventory inventory);

/// The slots' CPUs together and their memory added up. One slot without a limit lifts that limit.
Limits limits(const Inventory& inventory, const Selection& selection);

struct MachineSize {
  std::size_t cpus = 1;
  std::uint64_t memory = 0;
};

/// For a virtual machine with these GPUs: its slots' `cpus` and `memory`. Where they have none, the slots for virtual
/// machines divide three quarters of the host among them.
MachineSize machine_size(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
