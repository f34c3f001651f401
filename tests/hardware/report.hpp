// What the suite has found, as a text that can be published.
#pragma once

#include "sys/command.hpp"
#include "sys/text.hpp"

namespace gpuslot::suite {

enum class Outcome { passed, not_run, failed };

struct Conclusion {
  Outcome outcome = Outcome::passed;
  std::string detail;
};

/// How a command ended, with its last words.
std::string describe_end(const ChildResult& result);

class Report {
 public:
  /// It learns here which names to leave out, so make it while the host's files are in view.
  Report();

  void add_fact(const std::string& line) { facts_.push_back(line); }
  /// `gpu` is an id, or "" for the host. GPUs with the same conclusion share a row.
  void add(const std::string& check, const std::string& gpu, const Conclusion& conclusion);
  [[nodiscard]] bool has(Outcome outcome, const std::string& check = "") const;
  /// A run in which no GPU has passed the probe has shown nothing.
  [[nodiscard]] bool passed() const { return !has(Outcome::failed) && has(Outcome::passed, "probe"); }
  [[nodiscard]] std::string text() const;
  /// On one line, and without the names of users and of the host, UUIDs, and paths that are not the system's.
  [[nodiscard]] std::string anonymous(std::string text) const;

 private:
  struct Row {
    std::string check;
    Conclusion conclusion;
    Strings gpus;
  };
  Strings facts_;
  std::vector<Row> rows_;
  Strings private_paths_;
  Strings names_;
};

}  // namespace gpuslot::suite
