// GPU nodes that a container was given past gpuslot: by hand, by a vendor's CDI name, or by --gpus.
// Under `unleased: deny` it could open none of them, so they count as a request.
#pragma once

#include "hooks/oci.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// Whether a configuration may name a GPU's node. It parses nothing and opens no file.
bool may_pass_gpu_nodes(std::string_view config);

/// What a configuration names in particular. All of /dev, by --privileged or a volume, is no request for a GPU.
struct PassedNodes {
  std::vector<DeviceNumber> numbers;  ///< of any character devices, as a partition's node may have no fixed major
  Strings paths;                      ///< of nodes, and of directories that hold only GPUs' nodes

  /// It opens no file, and nothing in the rest of the configuration can make it fail.
  static PassedNodes parse(std::string_view config);
  [[nodiscard]] bool may_have_a_gpu() const;
  [[nodiscard]] bool has(const Node& node) const;
};

/// The prestart call for the slots' GPUs among them, which keeps the excluded GPUs' nodes. It may have no request.
HookCall call_for_nodes(const Inventory& inventory, const PassedNodes& passed);

/// Adds what one of our CDI devices would have added: that call, and the profile.
void add_request(Json& config, const HookCall& call, const std::string& hook_path, const std::string& profile);

/// The nodes that such a call keeps. One that belongs to a slot's GPU is never among them.
std::vector<Node> kept_nodes(const Inventory& inventory, const ContainerConfig& config);

/// The leased GPUs, and then the excluded ones that the container can work on too.
Selection visible_gpus(const Inventory& inventory, Selection leased, const ContainerConfig& config);

/// The variables of a container with this lease. Its lists count all of those GPUs.
Environment container_variables(const Inventory& inventory, const Selection& leased, const ContainerConfig& config,
                                std::uint64_t vram = 0);

}  // namespace gpuslot
