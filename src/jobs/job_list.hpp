// A user's jobs, waiting, running and ended: the host's table and ledger, joined with that user's own records.
#pragma once

#include <array>

#include "jobs/saved_job.hpp"

namespace gpuslot {

enum class JobState { waiting, running, passed, failed, cancelled, lost };
inline constexpr std::array job_state_names{"waiting", "running", "passed", "failed", "cancelled", "lost"};

/// One job in the list. Its times are since 1970.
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
  std::string command;  ///< with its arguments, if this user may know them
  std::string directory;
  std::string output;
  std::optional<SavedName> saved;  ///< set for a detached job of this user's

  [[nodiscard]] bool has_ended() const { return state > JobState::running; }
  [[nodiscard]] bool is_retried() const { return saved && !saved->retried_as.empty(); }
};

/// Which jobs to list. A job must meet every criterion that is given.
struct JobFilter {
  Strings ids;  ///< prefixes of ids; unless `user` is given, the jobs may be anybody's
  bool failed = false;
  bool lost = false;  ///< if `failed` is set too, either state matches
  std::optional<std::string> name;
  std::optional<std::string> user;  ///< by default, the calling user
  std::optional<Duration> since;    ///< only the jobs that had not ended by this time
  std::size_t most_ended = SIZE_MAX;
};

struct JobList {
  std::vector<ListedJob> jobs;  ///< in the order in which they were submitted
  bool has_earlier = false;     ///< whether `most_ended` has left out earlier jobs
};

/// Returns the jobs that match the filter. Throws if one of the filter's ids names no job.
JobList list_jobs(const JobFilter& filter);

/// Throws Exit::usage unless `id` can be the start of a job's id.
void require_job_id(const std::string& id);

}  // namespace gpuslot
