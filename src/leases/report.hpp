// Who used the GPUs, and for how long.
#pragma once

#include <array>
#include <map>

#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

enum class ReportBy { user, slot, name };
inline constexpr std::array report_by_names{"user", "slot", "name"};

struct Usage {
  std::size_t jobs = 0;
  double gpu_seconds = 0;
  double observed_gpu_seconds = 0;  ///< the part of gpu_seconds in which the GPUs' use could be read
  double idle_gpu_seconds = 0;      ///< the part of observed_gpu_seconds in which the GPUs were idle
  double wait_seconds = 0;
  double longest_wait_seconds = 0;
  std::size_t failures = 0;  ///< jobs that nobody has cancelled, and whose exit code is known and is not 0
  std::size_t cancelled = 0;
  std::size_t refusals = 0;
  std::size_t faults = 0;
  double foreign_gpu_seconds = 0;  ///< foreign use of free GPUs, which gpu_seconds leaves out
};

struct Report {
  std::map<std::string, Usage, std::less<>> rows;
  Usage total;
};

/// Adds up the usage of the finished jobs and of those that run now. `since` is a time since 1970, and time held before
/// then does not count.
Report make_report(ReportBy by, Duration since);

}  // namespace gpuslot
