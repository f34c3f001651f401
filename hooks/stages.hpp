#pragma once

#include "inventory/hook_call.hpp"

namespace gpuslot {

/// Leases, fences, and makes the container's /dev match.
void prestart(const HookCall& call);
/// podman's own stage: leases before the runtime starts, and rewrites the configuration to match.
void precreate(const HookCall& call);
/// Tidies up and logs. The GPU was free from the moment that the container's process ended.
void poststop(const HookCall& call);
/// Becomes a vendor's hook, if prestart has leased the container one of the GPUs that the hook is for.
void run_vendor_hook(const HookCall& call);

}  // namespace gpuslot
