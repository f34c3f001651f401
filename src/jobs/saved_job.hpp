// All that `retry` needs to queue a detached job again. Each has a file in its user's own state.
#pragma once

#include <sys/types.h>

#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// What the name of a saved job's file says.
struct SavedName {
  Duration time{};         ///< since 1970, at which it was submitted
  std::string id;          ///< see recorded_id_length
  std::string retried_as;  ///< the id of the job that `retry` has made of it
};

struct SavedJob {
  SavedName name;
  std::string host;  ///< since several may share a home
  std::string boot;
  std::string obstacle;  ///< why it cannot be queued again
  std::string directory;
  mode_t umask = 0;
  Strings options;  ///< of `run`, each as --NAME or --NAME=VALUE
  Strings command;
  std::optional<Strings> variables;  ///< each as NAME=VALUE; nothing once the job has passed
};

/// With the directory, the umask and the variables of this process.
SavedJob describe_this_job(const std::string& id, Strings options, Strings command);
bool is_of_this_host(const SavedJob& job);

/// Makes or replaces its file. With `is_lasting`, that is on the disk when this returns.
void save_job(const SavedJob& job, bool is_lasting);
void forget_job(const SavedName& name);
SavedJob load_job(const SavedName& name);

/// Oldest first.
std::vector<SavedName> saved_jobs();
/// Forgets the jobs that are past the limits on age and number, unless they still wait or run.
void prune_saved_jobs();

}  // namespace gpuslot
