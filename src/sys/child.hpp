#pragma once

#include <functional>

#include "sys/command.hpp"
#include "sys/json_fields.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct ChildResult {
  std::string output;
  std::vector<Json> messages;
  std::string error;          ///< what it threw
  std::optional<int> status;  ///< as waitpid gives it; nothing if its time ran out
};

/// A function that may hang or crash, such as one that calls a GPU's driver, in a process group of its own.
/// It has no descriptor of ours. Its messages, and its standard output and error, are collected.
class Child {
 public:
  explicit Child(const std::function<int(const Channel&)>& body);
  /// At the deadline, an uptime, its group is killed. One that is stuck in the kernel is left behind.
  ChildResult finish(Duration deadline);

 private:
  Pipe pipe_;
  Forked child_;
};

}  // namespace gpuslot
