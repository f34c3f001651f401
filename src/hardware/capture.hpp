#pragma once

#include "hardware/host_files.hpp"

namespace gpuslot {

/// Copies parts of a host's files, for a snapshot.
class Capture {
 public:
  explicit Capture(const HostFiles& from) : host(from) {}

  void file(const std::string& path);
  /// Records the path as a link if it leads elsewhere. Returns where it leads, or nullopt if it does not exist.
  std::optional<std::string> link(const std::string& path);
  /// Copies a directory and everything below it, except for the directories called `skipped`.
  void tree(const std::string& directory, std::string_view skipped = "", int depth = 0);
  /// Copies the files that discovery reads in a card's directory.
  void card(const std::string& directory);
  /// Copies an entry of a class in sysfs, and the card that the entry belongs to.
  void class_entry(const std::string& path);

  const HostFiles& host;
  CapturedFiles captured;
};

}  // namespace gpuslot
