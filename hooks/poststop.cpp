#include <poll.h>

#include "hooks/oci.hpp"
#include "hooks/stages.hpp"
#include "leases/table.hpp"
#include "leases/trust.hpp"
#include "monitor/end.hpp"
#include "sys/error.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// So that the GPU is free when podman returns, unless a probe is running. Returns whether there was one to wait for.
bool await_monitor(const Leases& leases, const std::string& container) {
  for (const Lease& lease : leases) {
    const Processes& processes = lease.holder.processes;
    if (lease.holder.container != container || !may_end(lease.holder) || !processes.monitor || is_alive(processes.main))
      continue;
    const Fd pidfd = check_liveness(*processes.monitor).pidfd;
    if (pollfd entry{pidfd.get(), POLLIN, 0}; pidfd) poll(&entry, 1, 1000);
    return true;
  }
  return false;
}

}  // namespace

// It takes no lock, so that nothing can hold up `podman rm`, and it removes no live container's lease, so that a
// repeated poststop cannot free the GPU of a container that has been started again under the same id.
void poststop(const HookCall& call) {
  const ContainerState state = ContainerState::parse(read_hook_input());
  // autopkgtest fails a testbed on any word from `podman rm`, and there is nothing here to be done.
  attempt([&] {
    const Table table(Table::Access::read);
    TableContents contents = table.read();
    if (await_monitor(contents.leases, state.id)) contents = table.read();
    for (const Lease& lease : contents.ended) {
      if (lease.holder.container == state.id && may_end(lease.holder)) end_lease({}, lease, {});
    }
    for (const Lease& lease : contents.leases) {
      if (lease.holder.kind == HolderKind::starting && lease.id == call.lease) table.remove(lease.file);
    }
  });
}

}  // namespace gpuslot
