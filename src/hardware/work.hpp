// Tells whether a GPU has done any work between two looks. Merely holding the GPU's memory does not count as work.
#pragma once

#include "hardware/gpu.hpp"
#include "sys/json.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct WorkCounter {
  std::uint64_t value = 0;
  std::uint64_t slack = 0;  ///< how far the value may rise from one look to the next with no work done
};

struct WorkSigns {
  std::string obstacle;  ///< why the signs cannot be read; "" if they can
  bool is_busy = false;  ///< the GPU is working at this moment
  /// Each counter rises with work. A counter that appears or disappears, as a process's does, is a sign of work too.
  std::map<std::string, WorkCounter> counters;
  /// Whether the counters may show nothing of a process that has started and ended between two looks.
  bool misses_brief_processes = false;
  /// Changes when any process on the host starts or stops using the driver; 0 if the driver does not tell.
  std::uint64_t process_list = 0;
  std::optional<Duration> reach;  ///< how far back the counters go, if the driver forgets older work
  std::optional<Duration> time;   ///< the uptime at which the card was read

  void add(const std::string& prefix, const WorkSigns& other);
};
void to_json(Json& json, const WorkSigns& signs);
void from_json(const Json& json, WorkSigns& signs);

enum class Activity { unknown, idle, busy };

Activity activity_between(const WorkSigns& before, const WorkSigns& now);

/// Returns how far apart two values of a counter are, in either direction. A counter may wrap round, and one that is
/// worked out from two clocks may fall.
inline std::uint64_t distance_between(std::uint64_t one, std::uint64_t other) {
  return one < other ? other - one : one - other;
}

/// Returns the nanoseconds that the GPU's engines have spent on a descriptor's work, according to its fdinfo.
std::uint64_t engine_time(std::string_view fdinfo);

/// What a process and the children that it has waited for have cost the host.
struct ProcessCost {
  std::uint64_t ticks = 0;  ///< of CPU time
  std::uint64_t page_faults = 0;
  std::uint64_t childrens_page_faults = 0;  ///< the part of page_faults that comes from ended children
};
/// Returns what the process has cost so far, or nullopt if the process has gone.
std::optional<ProcessCost> cost_of_process(pid_t pid);
/// Returns the nanoseconds for which the threads of a process have run, or nullopt if the process has gone.
std::optional<std::uint64_t> run_time_of(pid_t pid);
/// Returns the bytes that a process and its ended children have read and written, or 0 if we may not look.
std::uint64_t bytes_moved_by(pid_t pid);

}  // namespace gpuslot
