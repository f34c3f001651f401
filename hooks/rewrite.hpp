#pragma once

#include "grants/acquire.hpp"
#include "sys/json.hpp"

namespace gpuslot {

/// Makes an OCI configuration name exactly the leased GPUs: nodes, device rules, variables and our hooks' arguments.
void rewrite_for_lease(Json& config, const Acquired& held, const std::string& hook_path);

/// Tightens the configuration's resources to these limits.
void rewrite_limits(Json& config, const Limits& limits);

}  // namespace gpuslot
