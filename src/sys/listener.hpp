#pragma once

#include "sys/fd.hpp"

namespace gpuslot {

struct Listener {
  Fd socket;  ///< it does not block
  bool from_systemd = false;
};

/// The socket that systemd has passed, or else a new one at this path that the group gpuslot may use.
/// `service` names it in messages.
Listener listen_for_members(const char* path, int type, const char* service);

}  // namespace gpuslot
