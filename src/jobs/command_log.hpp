// A user's own record of the command of each job. The host's history has only a program's name, as anyone can read that
// history.
#pragma once

#include <set>

#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// The number of an id's digits that the ledger keeps, and so the number that tie a user's own record to a job.
constexpr std::size_t recorded_id_length = 12;

struct LoggedCommand {
  std::string command;  ///< quoted as a shell would take it
  std::string directory;
  std::string output;  ///< the output file of a detached job
  Duration time{};     ///< since 1970
};

/// Records a job's command. It never throws, since a job must still run for a user who has no home.
void log_command(const std::string& id, const Strings& words, const std::string& output = "");

/// Returns the recorded command of each of these ids that has one. Each id has recorded_id_length digits.
std::map<std::string, LoggedCommand> logged_commands(std::set<std::string, std::less<>> ids);

/// Returns the working directory, or "" if that directory has been removed.
std::string working_directory();

}  // namespace gpuslot
