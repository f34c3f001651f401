// A signal that reaches `run` may have reached its command too, as one for the process group or the whole cgroup does.
// Linux does not tell a process how a signal was addressed. So a witness stands beside the command, with the same
// parent, process group and cgroup: what has reached the witness has reached the command.
#pragma once

#include <sys/signalfd.h>

#include <string>
#include <vector>

#include "sys/fd.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// What the program gpuslot-witness sends on its standard input, which is a socket, for each signal. Its standard
/// output is the command's pidfd. It answers any packet with a report of signal 0, after those that were due.
struct WitnessReport {
  int signal = 0;
  pid_t sender = 0;  ///< with signal 0, the witness itself
};

/// A `pkill gpuslot` that reached `run` and the witness would seem to have reached the command.
constexpr const char* witness_name = "signal-witness";

class SignalWitness {
 public:
  SignalWitness();

  /// For the command's process, just before it starts. If there can be no witness, the command starts without.
  void start_beside_this_process() const;
  /// For `run`, once it has forked that process.
  void close_its_end() { its_end_ = Fd(); }

  /// Readable when there are reports to take; none once the witness has gone.
  [[nodiscard]] const Fd& socket() const { return socket_; }
  void take_reports();
  /// Whether the witness has had this signal too. That can take a moment.
  bool has_seen(const signalfd_siginfo& signal);

  /// Returns when it has gone, so that it is not taken for a leftover.
  void dismiss();
  /// `run` has reaped a child, which may have been the witness.
  void note_end_of(pid_t child);

 private:
  struct Seen {
    WitnessReport report;
    Duration time;
  };

  bool take_report(const signalfd_siginfo& signal);
  /// Returns false at the deadline, or if the witness has gone.
  bool await_report(Duration deadline);

  std::string program_;
  std::size_t command_line_size_;
  Fd socket_;
  Fd its_end_;
  pid_t pid_ = 0;
  bool has_ended_ = false;
  unsigned open_questions_ = 0;
  std::vector<Seen> seen_;
};

}  // namespace gpuslot
