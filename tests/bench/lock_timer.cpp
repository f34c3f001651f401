// Preloaded, it appends to $LOCK_TIMES for how many seconds each flock was held.
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

extern "C" int flock(int descriptor, int operation) noexcept {
  static std::chrono::steady_clock::time_point taken;
  const auto result = static_cast<int>(syscall(SYS_flock, descriptor, operation));
  const auto now = std::chrono::steady_clock::now();
  if (operation != LOCK_UN) {
    taken = now;
  } else if (FILE* file = std::fopen(std::getenv("LOCK_TIMES"), "ae")) {
    std::fprintf(file, "%.9f\n", std::chrono::duration<double>(now - taken).count());
    std::fclose(file);
  }
  return result;
}
