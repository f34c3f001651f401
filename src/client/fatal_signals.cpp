#include "client/fatal_signals.hpp"

#include <unistd.h>

#include "sys/error.hpp"

namespace gpuslot {

FatalSignals::FatalSignals() {
  sigset_t held;
  sigemptyset(&held);
  sigprocmask(SIG_BLOCK, nullptr, &before_);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    // The kernel delivers a blocked signal even if it is ignored, as under nohup.
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN && sigismember(&before_, number) == 0) sigaddset(&held, number);
  }
  signals_ = Fd(check(signalfd(-1, &held, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
  sigprocmask(SIG_BLOCK, &held, nullptr);
}

FatalSignals::~FatalSignals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

std::optional<signalfd_siginfo> FatalSignals::peek() const {
  signalfd_siginfo info{};
  if (read(signals_.get(), &info, sizeof info) <= 0) return std::nullopt;
  raise(static_cast<int>(info.ssi_signo));
  return info;
}

}  // namespace gpuslot
