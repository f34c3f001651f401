#pragma once

#include "client/acquire.hpp"
#include "hooks/oci.hpp"
#include "sys/json.hpp"

namespace gpuslot {

/// Makes an OCI configuration name exactly the leased GPUs: nodes, device rules, variables and hooks.
/// `from_spec` is as variables_from_spec gives it.
void rewrite_for_lease(Json& config, const ContainerConfig& read, const Acquired& held, const Strings& from_spec);

/// Tightens the configuration's resources to these limits.
void rewrite_limits(Json& config, const Limits& limits);

}  // namespace gpuslot
