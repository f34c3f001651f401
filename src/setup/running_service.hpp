// What `setup` needs of the service.
#pragma once

namespace gpuslot {

/// Starts the service, which takes in the leases of release 0.4 or earlier, and waits until it has.
void have_service_take_over();

/// If the service is running, has it write its socket and its files again where they are damaged or gone.
void restore_services_files();

}  // namespace gpuslot
