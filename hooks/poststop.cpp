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
    const TableContents contents = table.read();
    for (const Lease& lease : contents.ended) {
      if (lease.holder.container == state.id) table.release(lease);
    }
    for (const Lease& lease : contents.leases) {
      if (lease.holder.kind == HolderKind::starting && lease.id == call.lease) table.remove(lease.file);
    }
  } catch (const std::exception&) {
    return;  // autopkgtest fails a testbed on any word from `podman rm`, and there is nothing here to be done
  }
}

}  // namespace gpuslot
