#include "sys/error.hpp"

#include <cstring>

namespace gpuslot {

std::string errno_text(std::string_view operation, std::string_view subject, int number) {
  return fmt::format("{}{}: {}", operation, subject.empty() ? "" : " " + quote(subject), std::strerror(number));
}

Exit exit_code_of(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr ? ours->code() : Exit::failed;
}

}  // namespace gpuslot
