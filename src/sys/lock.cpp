#include "sys/lock.hpp"

#include <sys/file.h>
#include <sys/sysmacros.h>
#include <sys/time.h>

#include <functional>

#include "sys/file.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// Runs `call`, and interrupts it with an alarm after `timeout`, since flock has no timeout of its own. The alarm
/// repeats in case the first one comes before the call has begun to wait.
bool call_within(Duration timeout, const std::function<bool()>& call) {
  struct sigaction interrupt {};
  struct sigaction previous {};
  interrupt.sa_handler = [](int) {};
  sigaction(SIGALRM, &interrupt, &previous);
  const sigset_t only_alarm = signal_set({SIGALRM});
  sigset_t mask;
  sigprocmask(SIG_UNBLOCK, &only_alarm, &mask);
  const itimerval alarm{{0, 10000}, {timeout.count() / 1000, timeout.count() % 1000 * 1000 + 1}};
  setitimer(ITIMER_REAL, &alarm, nullptr);
  const bool done = call();
  const itimerval off{};
  setitimer(ITIMER_REAL, &off, nullptr);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  sigaction(SIGALRM, &previous, nullptr);
  return done;
}

}  // namespace

bool lock_within(const Fd& file, Duration timeout) {
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return true;
  return timeout > Duration(0) && call_within(timeout, [&] { return flock(file.get(), LOCK_EX) == 0; });
}

FileLock::FileLock(const Fd& file, Duration timeout) : file_(file) {
  const sigset_t stops = signal_set({SIGTSTP, SIGTTIN, SIGTTOU});
  sigprocmask(SIG_BLOCK, &stops, &earlier_mask_);
  held_ = lock_within(file, timeout);
}

FileLock::~FileLock() {
  if (held_) flock(file_.get(), LOCK_UN);
  sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

}  // namespace gpuslot
