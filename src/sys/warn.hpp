#pragma once

#include <functional>

#include "sys/error.hpp"

namespace gpuslot {

/// Writes one line to standard error, safe for a terminal.
void warn(std::string_view message);

/// Whether GPUSLOT_DEBUG asks this process to say why it decides as it does.
bool is_debugging();
/// As warn, but only then.
void debug(std::string_view message);
/// For the service: note_failure writes to standard error from now on, whether or not it is debugging.
void log_every_failure();

/// Reports what escapes `body`, and returns the exit code.
int report_errors(const std::function<int()>& body);

/// For a step whose failure is to be reported, but must not stop the rest. Returns whether it was done.
bool warn_on_error(const std::function<void()>& step);

/// As report_errors, for the body of a main function. A standard stream that is closed first gets a placeholder, or the
/// next file that we open would take its number, and our messages with it.
int run_main(const std::function<int()>& body);

}  // namespace gpuslot
