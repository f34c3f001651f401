// Limits how often a member can have root probe one lease or idle slot: ten times at once, and then once in two
// seconds.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "sys/units.hpp"

namespace gpuslot {

class Pace {
 public:
  /// Counts a request for a probe, and returns how long it has to wait. Throws if the wait would be over ten seconds.
  Duration delay_for(uid_t user, const std::string& subject, Duration now);

 private:
  std::map<std::pair<uid_t, std::string>, Duration> paid_until_;
};

}  // namespace gpuslot
