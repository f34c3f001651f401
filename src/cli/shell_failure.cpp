#include <unistd.h>

#include <csignal>

#include "cli/output.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

void fail_and_die(int number) {
  constexpr std::string_view line = "false\n";
  std::ignore = write(STDOUT_FILENO, line.data(), line.size());
  raise(number);
}

}  // namespace

int with_shell_failure(const Strings& arguments, const std::function<int()>& body) {
  const bool for_shell =
      arguments.size() > 1 && (arguments[1] == "acquire" || arguments[1] == "env") && !contains(arguments, "--json");
  if (!for_shell || isatty(STDOUT_FILENO) != 0) return body();
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) < 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = fail_and_die;
    action.sa_flags = SA_RESETHAND;
    sigaction(number, &action, nullptr);
  }
  const int code = body();
  const std::string line = code == 0 ? "" : fmt::format("(exit {})\n", code);
  std::ignore = write(STDOUT_FILENO, line.data(), line.size());
  return code;
}

}  // namespace gpuslot::cli
