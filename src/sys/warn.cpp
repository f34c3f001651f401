#include "sys/warn.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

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

bool warn_on_error(const std::function<void()>& step) {
  return report_errors([&] { return step(), 0; }) == 0;
}

int run_main(const std::function<int()>& body) {
  return report_errors([&] {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      if (fcntl(stream, F_GETFD) < 0) check(open("/", O_PATH | O_CLOEXEC), "reserve a closed stream");
    }
    return body();
  });
}

}  // namespace gpuslot
