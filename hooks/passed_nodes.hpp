// GPU nodes that a container was given without gpuslot: by hand, by a vendor's CDI name, or by --gpus. Under `unleased:
// deny` the container could open none of them, so they count as a request.
#pragma once

#include "hooks/oci.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// Returns whether a configuration may name a GPU's node. This quick test parses nothing and opens no file.
bool may_pass_gpu_nodes(std::string_view config);

/// The nodes that a configuration names specifically. Passing all of /dev, by --privileged or as a volume, is not a
/// request for a GPU.
struct PassedNodes {
  std::vector<DeviceNumber> numbers;  ///< of any character devices, as a partition's node may have no fixed major
  Strings paths;                      ///< of nodes, and of directories that hold only GPUs' nodes

  /// Finds the passed nodes without opening any file. Nothing in the rest of the configuration can make it fail.
  static PassedNodes parse(std::string_view config);
  [[nodiscard]] bool may_have_a_gpu() const;
  [[nodiscard]] bool has(const Node& node) const;
};

/// Returns the prestart call that asks for the slots' GPUs among the passed nodes, and keeps the passed nodes of
/// excluded GPUs. The call has no request if no slot's GPU was passed.
HookCall call_for_nodes(const Inventory& inventory, const PassedNodes& passed);

/// Adds to the configuration what one of gpuslot's CDI devices would have added: the prestart call, and the profile.
void add_request(Json& config, const HookCall& call, const std::string& hook_path, const std::string& profile);

/// Returns the nodes of excluded GPUs that the container's prestart calls keep. A node of a slot's GPU is never among
/// them.
std::vector<Node> kept_nodes(const Inventory& inventory, const ContainerConfig& config);

/// Returns the leased GPUs, followed by the excluded GPUs that the container can also work on.
Selection visible_gpus(const Inventory& inventory, Selection leased, const ContainerConfig& config);

/// Returns the variables for a container that has leased these GPUs. The lists of GPUs cover all of visible_gpus.
Environment container_variables(const Inventory& inventory, const Selection& leased, const ContainerConfig& config,
                                std::uint64_t vram = 0);

}  // namespace gpuslot
