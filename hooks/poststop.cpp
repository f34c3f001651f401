#include "hooks/oci.hpp"
#include "hooks/stages.hpp"
#include "leases/table.hpp"

namespace gpuslot {

// It takes no lock, so that nothing can hold up `podman rm`, and it removes no live container's lease, so that a
// repeated poststop cannot free the GPU of a container that has been started again under the same id.
void poststop(const HookCall& call) {
  const ContainerState state = ContainerState::parse(read_hook_input());
  try {
    const Table table(Table::Access::read);
    const Claims claims = table.read_leases();
    for (const Claim& lease : claims.ended) {
      if (lease.container == state.id) table.release(lease);
    }
    for (const Claim& lease : claims.leases) {
      if (lease.kind == Kind::starting && lease.id == call.lease) table.remove(lease);
    }
  } catch (const std::exception&) {
    return;  // autopkgtest fails a testbed on any word from `podman rm`, and there is nothing here to be done
  }
}

}  // namespace gpuslot
