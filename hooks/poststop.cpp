#include "client/connection.hpp"
#include "hooks/oci.hpp"
#include "hooks/stages.hpp"
#include "leases/table.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

// The service ends a lease when it sees the container's process end. poststop waits a moment for the lease's end, so
// that the GPU is free when podman returns, unless a probe is running. Nothing may hold up `podman rm`.
void poststop(const HookCall& call) {
  const ContainerState state = ContainerState::parse(read_hook_input());
  // Errors are not printed: autopkgtest fails a testbed on any output from `podman rm`, and a user could do nothing
  // about them.
  attempt("wait for the end of the container's lease", [&] {
    if (stored_ids(paths::leases).empty()) return;
    Connection service;
    if (service.try_to_connect())
      service.call(request::AwaitContainer{state.id, call.lease}, {}, std::chrono::seconds(1));
  });
}

}  // namespace gpuslot
