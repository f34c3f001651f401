// Whether a GPU has done any work between two looks. Holding its memory is no work.
#pragma once

#include "hardware/gpu.hpp"
#include "sys/json.hpp"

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

  void add(const std::string& prefix, const WorkSigns& other);
};
void to_json(Json& json, const WorkSigns& signs);
void from_json(const Json& json, WorkSigns& signs);

enum class Activity { unknown, idle, busy };

Activity activity_between(const WorkSigns& before, const WorkSigns& now);

/// What a descriptor's fdinfo has of the time that the GPU's engines have spent on it, in nanoseconds.
std::uint64_t engine_time(std::string_view fdinfo);

/// What a process and the children that it has waited for have cost the host; nothing if it has gone.
struct ProcessCost {
  std::uint64_t ticks = 0;  ///< of CPU time
  std::uint64_t page_faults = 0;
};
std::optional<ProcessCost> cost_of_process(pid_t pid);

}  // namespace gpuslot
