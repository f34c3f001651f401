#pragma once

#include "hardware/host_files.hpp"

namespace gpuslot {

/// Copies parts of a host's files, for a snapshot.
class Capture {
 public:
  explicit Capture(const HostFiles& from) : host(from) {}

  void file(const std::string& path);
  /// Returns where the path leads.
  std::optional<std::string> link(const std::string& path);
  /// A directory and all below it, but for the directories called `skipped`.
  void tree(const std::string& directory, std::string_view skipped = "", int depth = 0);
  /// What discovery reads in a card's directory.
  void card(const std::string& directory);
  /// An entry of a class in sysfs, with its card.
  void class_entry(const std::string& path);

  const HostFiles& host;
  CapturedFiles captured;
};

}  // namespace gpuslot
