// How often a member can have root probe for one lease or idle slot: ten times at once, and then once in two seconds.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "sys/units.hpp"

namespace gpuslot {

class Pace {
 public:
  /// How long this request has to wait. Throws if that would be more than ten seconds.
  Duration delay_for(uid_t user, const std::string& subject, Duration now);

 private:
  std::map<std::pair<uid_t, std::string>, Duration> paid_until_;
};

}  // namespace gpuslot
