// Variables of the image, the command line or autopkgtest that choose GPUs, as ours do.
#pragma once

#include "client/acquire.hpp"
#include "hooks/autopkgtest.hpp"
#include "hooks/oci.hpp"

namespace gpuslot {

/// The entries of a container's `env` that our CDI devices have brought. The inventory must be the stored one from
/// before any wait, which the spec was made from: a card may have gone since.
Strings variables_from_spec(const Inventory& stored, const Strings& requests);

/// The name of a variable among `given` that leaves a process none of some vendor's GPUs among these; or "".
/// With `after_ours`, the process has our variables wherever `given` lacks one.
std::string hiding_variable(const Inventory& inventory, const Selection& gpus, const Variables& given, bool after_ours);

/// Throws if `podman exec` or autopkgtest's tests would see no GPU. Neither gets its variables from the configuration
/// that a hook can change.
void require_visible_gpus(const Acquired& held, const ContainerConfig& config, const Strings& from_spec,
                          const std::optional<Testbed>& testbed);

/// A warning for each variable of the image or the command line that the container will not get as it was given.
Strings override_warnings(const Acquired& held, const ContainerConfig& config, const Strings& from_spec);

}  // namespace gpuslot
