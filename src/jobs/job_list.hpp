// A user's jobs, waiting, running and ended: the host's table and ledger, joined with that user's own records.
#pragma once

#include <array>

#include "jobs/saved_job.hpp"

namespace gpuslot {

enum class JobState { waiting, running, passed, failed, cancelled, lost };
inline constexpr std::array job_state_names{"waiting", "running", "passed", "failed", "cancelled", "lost"};

/// Its times are since 1970.
struct ListedJob {
  std::string id;  ///< see recorded_id_length
  std::string name;
  std::string user;
  JobState state = JobState::waiting;
  std::optional<int> exit_code;
  Strings slots;
  Duration submitted{};
  std::optional<Duration> started;
  std::optional<Duration> ended;
  std::string command;  ///< with its arguments, if we may know them
  std::string directory;
  std::string output;
  std::optional<SavedName> saved;  ///< if it is a detached job of ours

  [[nodiscard]] bool has_ended() const { return state > JobState::running; }
  [[nodiscard]] bool is_retried() const { return saved && !saved->retried_as.empty(); }
};

/// The jobs that meet all of these that are given.
struct JobFilter {
  Strings ids;  ///< their starts; unless `user` is given, they may be anybody's
  bool failed = false;
  bool lost = false;  ///< with `failed`, either will do
  std::optional<std::string> name;
  std::optional<std::string> user;  ///< by default, ourselves
  std::optional<Duration> since;    ///< it had not ended by then
  std::size_t most_ended = SIZE_MAX;
};

struct JobList {
  std::vector<ListedJob> jobs;  ///< in the order in which they were submitted
  bool has_earlier = false;     ///< that `most_ended` has left out
};

/// Throws if one of the filter's ids names no job.
JobList list_jobs(const JobFilter& filter);

/// Throws Exit::usage unless this can be the start of a job's id.
void require_job_id(const std::string& id);

}  // namespace gpuslot
