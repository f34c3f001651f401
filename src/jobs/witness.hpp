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

/// The report that the program gpuslot-witness sends for each signal, on its standard input, which is a socket. The
/// program's standard output is the command's pidfd. The program answers any packet with a report of signal 0, after
/// the reports that were due.
struct WitnessReport {
  int signal = 0;
  pid_t sender = 0;  ///< the signal's sender; with signal 0, the witness's own pid
};

/// The witness's process name, which avoids the word gpuslot. A `pkill gpuslot` that reached both `run` and the witness
/// would seem to have reached the command.
constexpr const char* witness_name = "signal-witness";

class SignalWitness {
 public:
  SignalWitness();

  /// Starts the witness. The command's process calls this just before the command starts. If the witness cannot start,
  /// the command runs without one.
  void start_beside_this_process() const;
  /// Closes the witness's end of the socket. `run` calls this once it has forked the command's process.
  void close_its_end() { its_end_ = Fd(); }

  /// Returns a socket that is readable when there are reports to take, or an empty Fd once the witness has gone.
  [[nodiscard]] const Fd& socket() const { return socket_; }
  void take_reports();
  /// Returns whether the witness has had this signal too. Finding out can take a moment.
  bool has_seen(const signalfd_siginfo& signal);

  /// Kills the witness and waits for it, so that it is not taken for one of the job's leftovers.
  void dismiss();
  /// Notes that `run` has reaped a child, which may have been the witness.
  void note_end_of(pid_t child);

 private:
  struct Seen {
    WitnessReport report;
    Duration time;
  };

  bool take_report(const signalfd_siginfo& signal);
  /// Waits for reports, and takes them. Returns false at the deadline, or if the witness has gone.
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
