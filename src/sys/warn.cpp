#include "sys/warn.hpp"

#include <cstdio>

#include "sys/error.hpp"

namespace gpuslot {

void warn(std::string_view message) { std::fputs((fmt::format("gpuslot: {}\n", printable(message))).c_str(), stderr); }

int report_errors(const std::function<int()>& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    warn(error.what());
    return static_cast<int>(exit_code_of(error));
  }
}

}  // namespace gpuslot
