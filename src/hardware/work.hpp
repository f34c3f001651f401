// Whether a GPU has done any work between two looks. Holding its memory is no work.
#pragma once

#include "hardware/gpu.hpp"
#include "sys/json.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct WorkCounter {
  std::uint64_t value = 0;
  std::uint64_t slack = 0;  ///< how far it may rise from one look to the next with no work done
};

struct WorkSigns {
  std::string obstacle;  ///< why it cannot be told
  bool is_busy = false;  ///< at this moment
  /// Each rises with work. One that comes or goes, as a process's does, is a sign of work too.
  std::map<std::string, WorkCounter> counters;
  /// The counters may show nothing of a process that has started and ended between two looks.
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

/// How far apart two values of a counter are. One may wrap round, and one that is worked out from two clocks may fall.
inline std::uint64_t distance_between(std::uint64_t one, std::uint64_t other) {
  return one < other ? other - one : one - other;
}

/// What a descriptor's fdinfo has of the time that the GPU's engines have spent on it, in nanoseconds.
std::uint64_t engine_time(std::string_view fdinfo);

/// What a process and the children that it has waited for have cost the host.
struct ProcessCost {
  std::uint64_t ticks = 0;  ///< of CPU time
  std::uint64_t page_faults = 0;
  std::uint64_t childrens_page_faults = 0;  ///< the part of those that its ended children have had
};
/// Returns nullopt if the process has gone.
std::optional<ProcessCost> cost_of_process(pid_t pid);
/// The nanoseconds for which its threads have run. Returns nullopt if the process has gone.
std::optional<std::uint64_t> run_time_of(pid_t pid);
/// The bytes that it and its ended children have read and written; 0 if we may not know.
std::uint64_t bytes_moved_by(pid_t pid);

}  // namespace gpuslot
