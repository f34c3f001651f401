#include "sys/warn.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "sys/clock.hpp"

namespace gpuslot {

void warn(std::string_view message) { std::fputs((fmt::format("gpuslot: {}\n", printable(message))).c_str(), stderr); }

bool is_debugging() {
  static const char* const value = std::getenv("GPUSLOT_DEBUG");
  static const bool is_on = value != nullptr && !std::string_view(value).empty() && std::string_view(value) != "0";
  return is_on;
}

void debug(std::string_view message) {
  if (is_debugging()) warn(fmt::format("debug: {}", message));
}

namespace {
bool logs_every_failure = false;
}

void log_every_failure() { logs_every_failure = true; }

void note_failure(std::string_view what, const std::exception& error) noexcept {
  const std::string line = fmt::format("could not {}: {}", what, error.what());
  if (!logs_every_failure) {
    debug(line);
    return;
  }
  // Each line is logged at most once a minute, or a step that is tried again and again would fill the journal.
  static std::map<std::string, Duration> recent;
  const Duration now = uptime();
  std::erase_if(recent, [&](const auto& each) { return now > each.second + std::chrono::minutes(1); });
  const bool is_new = recent.emplace(line, now).second;
  if (is_new) warn(line);
}

int report_errors(const std::function<int()>& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    warn(error.what());
    return static_cast<int>(exit_code_of(error));
  }
}

bool warn_on_error(const std::function<void()>& step) {
  const int code = report_errors([&] {
    step();
    return 0;
  });
  return code == 0;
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
