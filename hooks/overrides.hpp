// Finds the variables from the image, the command line or autopkgtest that choose GPUs, as gpuslot's own do.
#pragma once

#include "client/acquire.hpp"
#include "hooks/autopkgtest.hpp"
#include "hooks/oci.hpp"

namespace gpuslot {

/// Returns the entries of a container's `env` that gpuslot's CDI devices have added. Pass the stored inventory from
/// before any wait: the spec was made from that inventory, and a card may have gone since.
Strings variables_from_spec(const Inventory& stored, const Strings& requests);

/// Returns the name of a variable in `given` that hides all of one vendor's GPUs in `gpus` from a process, or "" if
/// none does. With `after_ours`, the process also has each of gpuslot's variables that `given` does not set.
std::string hiding_variable(const Inventory& inventory, const Selection& gpus, const Variables& given, bool after_ours);

/// Throws if `podman exec` or autopkgtest's tests would see no GPU. Neither gets its variables from the configuration
/// that a hook can change.
void require_visible_gpus(const Acquired& held, const ContainerConfig& config, const Strings& from_spec,
                          const std::optional<Testbed>& testbed);

/// Returns a warning for each variable of the image or the command line that the container will not get as it was
/// given.
Strings override_warnings(const Acquired& held, const ContainerConfig& config, const Strings& from_spec);

}  // namespace gpuslot
