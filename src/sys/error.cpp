#include "sys/error.hpp"

#include <cerrno>
#include <cstring>

#include "sys/text.hpp"

namespace gpuslot {

SystemError::SystemError(const std::string& operation, int number)
    : Error(fmt::format("{}: {}", operation, std::strerror(number))), number_(number) {}

void fail_errno(std::string_view operation, std::string_view subject) {
  const int number = errno;
  throw SystemError(std::string(operation) + (subject.empty() ? "" : " " + quote(subject)), number);
}

Exit exit_code_of(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr ? ours->code() : Exit::failed;
}

}  // namespace gpuslot
