#pragma once

#include "inventory/hook_call.hpp"

namespace gpuslot {

/// Takes the container's lease, has the container fenced, and makes its /dev match the lease.
void prestart(const HookCall& call);
/// Takes a lease before the runtime starts, and rewrites the configuration to match. Only podman has this stage.
void precreate(const HookCall& call);
/// Waits briefly for the service to end the container's lease. The lease ends with the container's process, whether or
/// not this hook runs.
void poststop(const HookCall& call);
/// Executes a vendor's hook, if prestart has leased the container one of the GPUs that the hook is for.
void run_vendor_hook(const HookCall& call);

}  // namespace gpuslot
