// The log's two files. When history.jsonl has grown to 2 MiB, its lines move to history.old.jsonl and it starts again.
#pragma once

#include <functional>
#include <string>

#include "sys/fd.hpp"

namespace gpuslot {

/// The lines of both files, oldest first, and none twice. It takes no lock, so a reader holds nobody up.
std::string read_log_text();
/// The last few dozen lines of the newer file. The first may be cut.
std::string read_end_of_log();

/// Works out the line that is to stand for all of this text.
using Summarizer = std::function<std::string(std::string_view)>;

/// For root: keeps root's other processes from the log and the ledger while `action` runs. If one of them has had the
/// lock for seconds, as when it is stopped, the action runs all the same, and is told so.
void with_log_lock(const std::function<void(bool has_lock)>& action);

/// Appends a line. With the lock, it also turns the log over if that is due.
void append_to_log(std::string_view line, bool has_lock, const Summarizer& summarize);

/// Sets disk space aside, so that the next few hundred lines are logged even once the disk is full.
void reserve_log_space(const Fd& log);

}  // namespace gpuslot
