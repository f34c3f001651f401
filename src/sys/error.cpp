#include "sys/error.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "sys/text.hpp"

namespace gpuslot {

SystemError::SystemError(const std::string& operation, int number)
    : Error(operation + ": " + std::strerror(number)), number_(number) {}

void fail_errno(std::string_view operation, std::string_view subject) {
  const int number = errno;
  throw SystemError(std::string(operation) + (subject.empty() ? "" : " " + quote(subject)), number);
}

Exit exit_code_of(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr ? ours->code() : Exit::failed;
}

void tell(std::string_view message) { std::fputs(("gpuslot: " + printable(message) + "\n").c_str(), stderr); }

int report_errors(const std::function<int()>& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    tell(error.what());
    return static_cast<int>(exit_code_of(error));
  }
}

}  // namespace gpuslot
