#pragma once

#include <csignal>

namespace gpuslot {

/// Ignores a signal for as long as it lives.
class IgnoredSignal {
 public:
  explicit IgnoredSignal(int number) : number_(number), earlier_(std::signal(number, SIG_IGN)) {}
  IgnoredSignal(const IgnoredSignal&) = delete;
  IgnoredSignal& operator=(const IgnoredSignal&) = delete;
  ~IgnoredSignal() { std::signal(number_, earlier_); }

 private:
  int number_;
  void (*earlier_)(int);
};

}  // namespace gpuslot
