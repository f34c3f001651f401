#pragma once

#include "grants/acquire.hpp"
#include "hooks/oci.hpp"
#include "sys/json.hpp"

namespace gpuslot {

/// Makes an OCI configuration name exactly the leased GPUs: nodes, device rules, variables and our hooks' arguments.
void rewrite_for_lease(Json& config, const Acquired& held, const std::string& hook_path);

/// Tightens the configuration's resources to these limits.
void rewrite_limits(Json& config, const Limits& limits);

/// The entries of a container's `env` that our CDI devices have brought.
Strings variables_from_spec(const Acquired& held);

/// A warning for each variable of the image or the command line that the container will not get as it was given.
Strings override_warnings(const Acquired& held, const ContainerConfig& config);

}  // namespace gpuslot
