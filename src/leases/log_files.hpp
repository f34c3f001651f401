// The log's two files. When history.jsonl has grown to 2 MiB, its lines move to history.old.jsonl and it starts again.
// They are copied and not renamed, as only root can change the directory.
#pragma once

#include <functional>
#include <string>

#include "sys/fd.hpp"

namespace gpuslot {

/// The lines of both files, oldest first, and none twice. It takes no lock, so a reader holds nobody up.
std::string read_log_text();

/// Works out the line that is to stand for all earlier ones. It is given the log's text in pieces, and each time
/// returns the line for all that it has had.
using Summarizer = std::function<std::string(std::string_view)>;

/// Appends a line, and turns the log over if it is due. Returns false if this user cannot write to the log.
bool append_to_log(std::string_view line, const Summarizer& summarize);

/// Sets disk space aside, so that the next few hundred lines are logged even once the disk is full.
void reserve_log_space(const Fd& log);

}  // namespace gpuslot
