// `run` stands between its caller and the command. This passes on what the two would otherwise share: signals, being
// stopped, and the terminal.
#pragma once

#include "jobs/witness.hpp"
#include "sys/process.hpp"

namespace gpuslot {

class Relay {
 public:
  /// It blocks every signal, so make it before the command starts.
  /// It soon closes the caller's descriptors, unless it `keeps_descriptors` for another attempt.
  Relay(const Process& command, SignalWitness& witness, bool keeps_descriptors);

  [[nodiscard]] const Fd& signals() const { return signals_; }
  /// Passes on the signals that have not reached the command by themselves.
  void pass_signals_on();
  /// Whether there has been a signal of the kind that asks a program to end.
  [[nodiscard]] bool was_asked_to_end() const { return was_asked_to_end_; }
  /// Whether that was SIGTERM, as at a shutdown.
  [[nodiscard]] bool was_told_to_terminate() const { return was_told_to_terminate_; }

  /// The command has been stopped by this signal. Returns when `run` has been continued.
  void stop_with_command(int signal);

  /// Does what no event calls for. It is due at next_look().
  void look();
  [[nodiscard]] std::optional<Duration> next_look() const { return next_look_; }

  /// Call it when the command has been reaped.
  void note_end_of_command();

 private:
  void pass_on(const signalfd_siginfo& signal);
  /// Whether the command leads a process group, where without `run` it would have been leading ours.
  [[nodiscard]] bool leads_in_our_place() const;
  /// Returns whether it has done so now.
  bool lend_terminal();
  bool take_terminal_back();

  const Process& command_;
  SignalWitness& witness_;
  Fd signals_;
  const Duration start_;
  const bool is_group_leader_;
  Fd terminal_;  ///< only for a group's leader
  std::optional<Duration> next_look_;
  pid_t waker_ = 0;
  bool is_terminal_needed_here_ = false;  ///< by another program of a pipeline
  bool has_descriptors_to_close_;
  bool has_command_ = true;
  bool was_asked_to_end_ = false;
  bool was_told_to_terminate_ = false;
};

}  // namespace gpuslot
