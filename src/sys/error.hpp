// An error's message is in lower case, and names the operation and the quoted path. An error that a user can fix also
// gives the next step.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>

#include "sys/text.hpp"

namespace gpuslot {

/// The exit codes of every command and hook.
enum class Exit { done = 0, failed = 1, usage = 2, never = 69, timed_out = 75, not_executable = 126, not_found = 127 };

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& cause, Exit code = Exit::failed) : Error(cause, "", code) {}
  Error(const std::string& cause, const std::string& fix, Exit code = Exit::failed)
      : std::runtime_error(fix.empty() ? cause : cause + ". Fix: " + fix), cause_(cause), fix_(fix), code_(code) {}
  [[nodiscard]] const std::string& cause() const { return cause_; }
  [[nodiscard]] const std::string& fix() const { return fix_; }
  [[nodiscard]] Exit code() const { return code_; }

 private:
  std::string cause_;
  std::string fix_;
  Exit code_;
};

/// Returns a message such as "open 'x': No such file or directory".
std::string errno_text(std::string_view operation, std::string_view subject = {}, int number = errno);
[[noreturn]] inline void fail_errno(std::string_view operation, std::string_view subject = {}, int number = errno) {
  throw Error(errno_text(operation, subject, number));
}

/// Returns a system call's result, or throws if it is negative.
template <typename Result>
Result check(Result result, std::string_view operation, std::string_view subject = {}) {
  if (result < 0) fail_errno(operation, subject);
  return result;
}

Exit exit_code_of(const std::exception& error);

/// Reports the failure of a step that the caller can do without. The service logs such failures. A command shows them
/// only under GPUSLOT_DEBUG, since the command shares its standard error with its job.
void note_failure(std::string_view what, const std::exception& error) noexcept;

/// Runs a step that the caller can do without, and passes a failure to note_failure. `what` says what the step does, as
/// in "read the idle memory".
/// Returns the step's result, or nullopt if it failed. For a step with no result, returns whether it succeeded.
template <typename Step>
auto attempt(std::string_view what, const Step& step) noexcept {
  if constexpr (std::is_void_v<decltype(step())>) {
    const auto with_result = [&] {
      step();
      return true;
    };
    return attempt(what, with_result).has_value();
  } else {
    using Result = std::optional<std::decay_t<decltype(step())>>;
    try {
      return Result(step());
    } catch (const std::exception& error) {
      note_failure(what, error);
      return Result();
    }
  }
}

/// Runs a step that works out what a request would get. Returns nullopt if the step finds that the request is malformed
/// or can never be met on this host. Any other error is passed on.
template <typename Step>
auto if_possible(const Step& step) -> std::optional<decltype(step())> {
  try {
    return step();
  } catch (const Error& error) {
    if (error.code() != Exit::never && error.code() != Exit::usage) throw;
    return std::nullopt;
  }
}

}  // namespace gpuslot
