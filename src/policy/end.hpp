// How long a lease lasts, and the order of its end. src/monitor/end.cpp carries this out.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// What the kernel says of a lease's processes.
struct Vitals {
  enum class Supervisor { dead, paused, running };

  bool main = false;
  bool cgroup = false;                       ///< it has a process
  Supervisor supervisor = Supervisor::dead;  ///< the better off of its monitor and its caller
};

/// A monitor keeps the lease for the verdict only while it can run. Those of `run` are also the parents of whatever the
/// job has left behind, which may be paused with them.
inline bool is_held(const Lease& lease, const Vitals& vitals) {
  return vitals.main || vitals.cgroup ||
         vitals.supervisor >=
             (lease.holder.processes.caller ? Vitals::Supervisor::paused : Vitals::Supervisor::running);
}

/// Whether it is still held past its main process, with nobody beside it to end it. Whoever finds it so has it ended.
inline bool is_abandoned(const Lease& lease, const Vitals& vitals) {
  return is_held(lease, vitals) && !lease.damaged && !vitals.main && vitals.supervisor != Vitals::Supervisor::running;
}

enum class EndStep { last_process, close_fence, verdict, log, release };

/// A step that cannot be done leaves the lease held, and the next attempt starts again from the first. A process may
/// open the GPU just before the fence closes, hence the second look.
inline constexpr std::array end_steps{EndStep::last_process, EndStep::close_fence, EndStep::last_process,
                                      EndStep::verdict,      EndStep::log,         EndStep::release};

}  // namespace gpuslot
