// Errors are lower case and name the operation and the quoted path. One that a user can fix has the next step too.
#pragma once

#include <stdexcept>
#include <string>

#include "sys/text.hpp"

namespace gpuslot {

/// The exit codes of every command and hook.
enum class Exit { done = 0, failed = 1, usage = 2, never = 69, timed_out = 75 };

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

class SystemError : public Error {
 public:
  SystemError(const std::string& operation, int number);
  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

/// Throws a SystemError for the current errno.
[[noreturn]] void fail_errno(std::string_view operation, std::string_view subject = {});

/// Returns a system call's result, or throws if it is negative.
template <typename Result>
Result check(Result result, std::string_view operation, std::string_view subject = {}) {
  if (result < 0) fail_errno(operation, subject);
  return result;
}

Exit exit_code_of(const std::exception& error);

}  // namespace gpuslot
