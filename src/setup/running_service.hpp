// What `setup` needs of the service.
#pragma once

namespace gpuslot {

/// Starts the service, and waits until it has taken in the leases of release 0.4 or earlier.
void have_service_take_over();

/// Asks the service to make its socket and its files again where they are damaged or gone. Does nothing if the service
/// is not running.
void restore_services_files();

}  // namespace gpuslot
