#pragma once

#include "grants/acquire.hpp"
#include "hooks/oci.hpp"

namespace gpuslot {

/// The entries of a container's `env` that our CDI devices have brought.
Strings variables_from_spec(const Acquired& held);

/// A warning for each variable of the image or the command line that the container will not get as it was given.
Strings override_warnings(const Acquired& held, const ContainerConfig& config);

}  // namespace gpuslot
