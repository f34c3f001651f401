#pragma once

#include <functional>

#include "sys/command.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct ChildResult {
  std::string output;
  std::optional<int> status;  ///< as waitpid gives it; nothing if its time ran out
};

/// A function that may hang or crash, such as one that calls a GPU's driver, in a process group of its own.
/// It has no descriptor of ours, and its standard output and error are collected.
class Child {
 public:
  explicit Child(const std::function<int()>& body);
  /// At the deadline, an uptime, its group is killed. One that is stuck in the kernel is left behind.
  ChildResult finish(Duration deadline);

 private:
  Pipe pipe_;
  pid_t pid_;
};

}  // namespace gpuslot
