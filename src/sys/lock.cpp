#include "sys/lock.hpp"

#include <sys/file.h>
#include <sys/time.h>

#include <csignal>

namespace gpuslot {
namespace {

/// flock has no timeout, so an alarm interrupts it. The alarm repeats in case the first comes before the call.
bool lock_within(int file, Duration patience) {
  struct sigaction interrupt {};
  struct sigaction previous {};
  interrupt.sa_handler = [](int) {};
  sigaction(SIGALRM, &interrupt, &previous);
  const itimerval alarm{{0, 10000}, {patience.count() / 1000, patience.count() % 1000 * 1000 + 1}};
  setitimer(ITIMER_REAL, &alarm, nullptr);
  const bool locked = flock(file, LOCK_EX) == 0;
  const itimerval off{};
  setitimer(ITIMER_REAL, &off, nullptr);
  sigaction(SIGALRM, &previous, nullptr);
  return locked;
}

}  // namespace

FileLock::FileLock(const Fd& file, Duration patience) : file_(file.get()) {
  if (flock(file_, LOCK_EX | LOCK_NB) < 0 && !lock_within(file_, patience)) file_ = -1;
}

FileLock::~FileLock() {
  if (file_ >= 0) flock(file_, LOCK_UN);
}

}  // namespace gpuslot
