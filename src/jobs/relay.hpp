// `run` stands between its caller and the command. The relay passes on what the two would otherwise share: signals,
// being stopped, and the terminal.
#pragma once

#include "jobs/witness.hpp"
#include "sys/process.hpp"

namespace gpuslot {

class Relay {
 public:
  /// Blocks every signal, so make the relay before the command starts. The relay soon closes the caller's descriptors,
  /// unless `keeps_descriptors` is set because another attempt may need them.
  Relay(const Process& command, SignalWitness& witness, bool keeps_descriptors);

  [[nodiscard]] const Fd& signals() const { return signals_; }
  /// Passes on the signals that have not reached the command by themselves.
  void pass_signals_on();
  /// Returns whether `run` has had a signal of the kind that asks a program to end.
  [[nodiscard]] bool was_asked_to_end() const { return was_asked_to_end_; }
  /// Returns whether `run` has had SIGTERM, as at a shutdown.
  [[nodiscard]] bool was_told_to_terminate() const { return was_told_to_terminate_; }

  /// Stops `run` with the signal that has stopped the command. Returns when `run` has been continued.
  void stop_with_command(int signal);

  /// Does the work that no event triggers: closes the caller's descriptors, and lends the terminal. Call it at
  /// next_look().
  void look();
  [[nodiscard]] std::optional<Duration> next_look() const { return next_look_; }

  /// Takes the terminal back, and ends the witness. Call it when the command has been reaped.
  void note_end_of_command();

 private:
  void pass_on(const signalfd_siginfo& signal);
  /// Returns whether the command leads a process group of its own, where without `run` it would have led the group of
  /// `run`.
  [[nodiscard]] bool leads_in_our_place() const;
  /// Gives the terminal to the command's process group if that group should have it. Returns whether this call did so.
  bool lend_terminal();
  bool take_terminal_back();

  const Process& command_;
  SignalWitness& witness_;
  Fd signals_;
  const Duration start_;
  const bool is_group_leader_;
  Fd terminal_;  ///< open only if `run` leads its process group
  std::optional<Duration> next_look_;
  pid_t waker_ = 0;
  bool is_terminal_needed_here_ = false;  ///< another program of the pipeline needs the terminal
  bool has_descriptors_to_close_;
  bool has_command_ = true;
  bool was_asked_to_end_ = false;
  bool was_told_to_terminate_ = false;
};

}  // namespace gpuslot
