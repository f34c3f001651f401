// What each of a user's jobs was to run. The host's history has only a program's name, as anyone can read that.
#pragma once

#include <set>

#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// How much of an id the ledger keeps, and so how much ties a record of a user's to a job.
constexpr std::size_t recorded_id_length = 12;

struct LoggedCommand {
  std::string command;  ///< as a shell would take it
  std::string directory;
  std::string output;  ///< of a detached job
  Duration time{};     ///< since 1970
};

/// It never throws: a job runs all the same for a user who has no home.
void log_command(const std::string& id, const Strings& words, const std::string& output = "");

/// By those of these recorded ids that it has.
std::map<std::string, LoggedCommand> logged_commands(std::set<std::string, std::less<>> ids);

/// The working directory, or "" if that has been removed.
std::string working_directory();

}  // namespace gpuslot
