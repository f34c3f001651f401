// Setting up again without the operator, after a change that sends no event.
#pragma once

#include <string>

namespace gpuslot {

/// For root: whether cards have been split another way or bound to vfio-pci, a file that the CDI spec mounts has gone,
/// or a slot's `users` stand for others by now.
bool host_has_changed();

/// For a host with no systemd, in place of the path unit: a child that runs `setup` whenever a pick asks for it.
/// It ends with this process.
void set_up_on_request();

}  // namespace gpuslot
