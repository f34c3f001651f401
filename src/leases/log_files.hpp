// The log's two files. When history.jsonl has grown to 2 MiB, its lines move to history.old.jsonl and it starts again.
#pragma once

#include <functional>
#include <string>

#include "sys/fd.hpp"

namespace gpuslot {

/// Returns the lines of both files, oldest first, and none twice. Takes no lock, so a reader holds nobody up.
std::string read_log_text();
/// Returns the last few dozen lines of the newer file. The first line may be cut.
std::string read_end_of_log();

/// Takes the text of the log, and returns the line that is to stand for all of that text.
using Summarizer = std::function<std::string(std::string_view)>;

/// Runs `action` while keeping root's other processes from the log and the ledger. Needs root. If another process has
/// had the lock for seconds, as when it is stopped, the action runs all the same, with `has_lock` false.
void with_log_lock(const std::function<void(bool has_lock)>& action);

/// Appends a line to the log. If `has_lock` is true, also turns the log over when that is due.
void append_to_log(std::string_view line, bool has_lock, const Summarizer& summarize);

/// Sets disk space aside, so that the next few hundred lines are logged even once the disk is full.
void reserve_log_space(const Fd& log);

}  // namespace gpuslot
