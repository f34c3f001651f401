#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <optional>

#include "sys/fd.hpp"

namespace gpuslot {

/// Blocks the signals by which people end a waiter, for as long as the object lives, so that the waiter can first have
/// its end logged.
class FatalSignals {
 public:
  FatalSignals();
  FatalSignals(const FatalSignals&) = delete;
  FatalSignals& operator=(const FatalSignals&) = delete;
  ~FatalSignals();

  /// Returns a descriptor that becomes readable when one of the blocked signals arrives.
  [[nodiscard]] int descriptor() const { return signals_.get(); }
  /// Returns a signal that has arrived, if any. The signal stays pending, and takes effect when this object is
  /// destroyed.
  [[nodiscard]] std::optional<signalfd_siginfo> peek() const;

 private:
  sigset_t before_{};
  Fd signals_;
};

}  // namespace gpuslot
