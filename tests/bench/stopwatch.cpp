// Times a command, and /bin/true just before it. Appends both, in seconds, and the command's peak KiB to a file.
// usage: stopwatch FILE PROGRAM [ARG...]
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <string>

namespace {

struct Run {
  double seconds = 0;
  rusage usage{};
  int status = -1;
};

Run run(char** command) {
  Run result;
  pid_t child = 0;
  const auto start = std::chrono::steady_clock::now();
  if (posix_spawn(&child, command[0], nullptr, nullptr, command, environ) == 0) {
    wait4(child, &result.status, 0, &result.usage);
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  std::string baseline_path = "/bin/true";
  std::array<char*, 2> baseline{baseline_path.data(), nullptr};
  run(baseline.data());  // a process's first spawn is slower
  const Run nothing = run(baseline.data());
  const Run measured = run(argv + 2);
  FILE* file = std::fopen(argv[1], "ae");
  if (file == nullptr) return 1;
  std::fprintf(file, "%.9f %.9f %ld\n", nothing.seconds, measured.seconds, measured.usage.ru_maxrss);
  return std::fclose(file) == 0 && measured.status == 0 ? 0 : 1;
}
