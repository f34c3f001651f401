// All that `retry` needs to queue a detached job again. Each job has a file in its user's own state folder.
#pragma once

#include <sys/types.h>

#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// What the name of a saved job's file says.
struct SavedName {
  Duration time{};         ///< when the job was submitted, since 1970
  std::string id;          ///< see recorded_id_length
  std::string retried_as;  ///< the id of the job that `retry` has made of this job, or ""
};

struct SavedJob {
  SavedName name;
  std::string host;  ///< the host's name, since several hosts may share a home
  std::string boot;
  std::string obstacle;  ///< why the job cannot be queued again, or ""
  std::string directory;
  mode_t umask = 0;
  Strings options;  ///< the options of `run`, each as --NAME or --NAME=VALUE
  Strings command;
  std::optional<Strings> variables;  ///< each as NAME=VALUE; nullopt once the job has passed
};

/// Returns a job to save, with the working directory, the umask and the variables of this process.
SavedJob describe_this_job(const std::string& id, Strings options, Strings command);
bool is_of_this_host(const SavedJob& job);

/// Makes or replaces the job's file. With `is_lasting`, the file is synced to the disk before the call returns.
void save_job(const SavedJob& job, bool is_lasting);
void forget_job(const SavedName& name);
SavedJob load_job(const SavedName& name);

/// Returns the names of the user's saved jobs, oldest first.
std::vector<SavedName> saved_jobs();
/// Forgets the jobs that are past the limits on age and number, unless they still wait or run.
void prune_saved_jobs();

}  // namespace gpuslot
