#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <optional>

#include "sys/fd.hpp"

namespace gpuslot {

/// While it lives, holds back the signals by which people end a waiter, so that the waiter can first log its end.
class FatalSignals {
 public:
  FatalSignals();
  FatalSignals(const FatalSignals&) = delete;
  FatalSignals& operator=(const FatalSignals&) = delete;
  ~FatalSignals();

  /// Readable once one has come.
  [[nodiscard]] int descriptor() const { return signals_.get(); }
  /// One that has come. It still takes effect when this is destroyed.
  [[nodiscard]] std::optional<signalfd_siginfo> peek() const;

 private:
  sigset_t before_{};
  Fd signals_;
};

}  // namespace gpuslot
