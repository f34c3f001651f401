// Errors are lower case and name the operation and the quoted path. One that a user can fix has the next step too.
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

/// "open 'x': No such file or directory".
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

/// Reports the failure of a step that the caller can do without. The service logs each. A command shows them only
/// under GPUSLOT_DEBUG, since its standard error is also its job's.
void note_failure(std::string_view what, const std::exception& error) noexcept;

/// Runs such a step. `what` says what it does, as in "read the idle memory".
/// Returns the step's result, or nullopt if it failed. For a step with no result, returns whether it was done.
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

/// Works out what a request would get. Returns nullopt if the answer is that it cannot be met on this host.
/// Any other error is passed on.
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
