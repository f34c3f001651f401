// The service's memory: a file for each lease and each waiter. They are in /run, so writing one waits for no disk.
#pragma once

#include <map>
#include <string>

#include "policy/core.hpp"

namespace gpuslot {

class Store {
 public:
  /// Replaces a file. Throws if the file cannot be written, and then leaves it as it was.
  void put(const std::string& path, const std::string& text);
  /// Replaces a file, for a change that holds whether or not it is stored. If the write fails, as while /run is full,
  /// catch_up tries it again.
  void put_soon(const std::string& path, std::string text);
  void remove(const std::string& path);
  /// Removes the half-written files that a killed service has left.
  void remove_drafts();

  void catch_up();
  [[nodiscard]] bool is_behind() const { return !unwritten_.empty(); }

  /// Writes each of these leases and waiters again if its file is damaged or gone.
  void restore(const Memory& memory);

 private:
  std::map<std::string, std::string> unwritten_;
};

/// Replaces a file by rename, without waiting for any disk.
void replace_in_run(const std::string& path, const std::string& text);

}  // namespace gpuslot
