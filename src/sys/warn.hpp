#pragma once

#include <functional>

#include "sys/error.hpp"

namespace gpuslot {

/// Writes one line to standard error, safe for a terminal.
void warn(std::string_view message);

/// Returns whether GPUSLOT_DEBUG asks this process to explain its decisions.
bool is_debugging();
/// Writes a line as warn does, but only under GPUSLOT_DEBUG.
void debug(std::string_view message);
/// Makes note_failure write to standard error from now on, even without GPUSLOT_DEBUG. The service calls this.
void log_every_failure();

/// Runs `body` and returns its result. If `body` throws, prints the error and returns the error's exit code.
int report_errors(const std::function<int()>& body);

/// Runs a step whose failure is to be printed, but must not stop the caller. Returns whether the step succeeded.
bool warn_on_error(const std::function<void()>& step);

/// Runs the body of a main function under report_errors. Each closed standard stream first gets a placeholder.
/// Otherwise the next file to be opened would take the stream's number, and our messages would go into that file.
int run_main(const std::function<int()>& body);

}  // namespace gpuslot
