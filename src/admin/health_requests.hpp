// The health service's answers.
#pragma once

#include "faults/examination.hpp"
#include "faults/kernel_faults.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// In a process of its own. It returns only when the probes that the request has left owing are done.
void answer_request(const Fd& client, uid_t user, const HealthRequest& request);

/// For Examination::news. It is quick unless the kernel has said something.
Verdict count_news(KernelLog& log);

/// How often a member can have root work on one lease or idle slot: ten times at once, and then once in two seconds.
class Pace {
 public:
  /// How long the request must wait. Throws if too many wait already.
  Duration delay_for(uid_t user, const HealthRequest& request, Duration now);

 private:
  std::map<std::pair<uid_t, std::string>, Duration> paid_until_;
};

}  // namespace gpuslot
