#include "client/connection.hpp"
#include "hooks/oci.hpp"
#include "hooks/stages.hpp"
#include "leases/table.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

// The service ends a lease when it sees the container's process end. This waits a moment for that, so that the GPU is
// free when podman returns, unless a probe is running. Nothing may hold up `podman rm`.
void poststop(const HookCall& call) {
  const ContainerState state = ContainerState::parse(read_hook_input());
  // autopkgtest fails a testbed on any word from `podman rm`, and there is nothing here that a user could do.
  attempt("wait for the end of the container's lease", [&] {
    if (stored_ids(paths::leases).empty()) return;
    Connection service;
    if (service.try_to_connect())
      service.call(request::AwaitContainer{state.id, call.lease}, {}, std::chrono::seconds(1));
  });
}

}  // namespace gpuslot
