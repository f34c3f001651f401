#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "sys/fd.hpp"
#include "sys/process_id.hpp"
#include "sys/text.hpp"

namespace gpuslot {

/// Returns the identity of the process that has this pid now. Throws if there is no such process.
ProcessId identify(pid_t pid);

/// Returns an identity that matches whichever process has this pid, now or later.
ProcessId with_pid_alone(pid_t pid);

/// A process with a pidfd, which keeps naming that process even if its pid is used again.
struct Process {
  pid_t pid = 0;
  Fd pidfd;

  [[nodiscard]] bool has_ended() const;
  void signal(int number) const;
};

/// Returns the process behind a pidfd that another process has sent, whatever pid namespace the sender is in. Throws if
/// the descriptor is not a pidfd, or if its process has ended or is outside our pid namespace.
Process process_behind(Fd pidfd);
ProcessId identify(const Process& process);

/// Returns whether `user` could signal the process, because the process is the user's or is in a user namespace that
/// the user owns.
bool is_process_of(pid_t pid, uid_t user);

/// Opens the process that `id` names. Returns nullopt unless the process is certainly that one, and not a later one
/// with its pid, and is_process_of says that `user` could signal it.
std::optional<Process> process_of_user(const ProcessId& id, uid_t user);

struct Liveness {
  bool alive = true;  ///< false only if the process is proved to have ended
  /// Becomes readable once the process ends. Empty if the process is in another pid namespace, or if we have no
  /// descriptor left.
  Fd pidfd;
};
Liveness check_liveness(const ProcessId& process);
inline bool is_alive(const ProcessId& process) { return check_liveness(process).alive; }
/// Returns true only on proof that the process is alive. There is none for a process in another pid namespace.
inline bool is_surely_alive(const ProcessId& process) { return static_cast<bool>(check_liveness(process).pidfd); }

/// Returns whether the process has ended, or each of its threads is exiting. A process that held much memory takes
/// seconds to exit.
bool is_ending(pid_t pid);

// The next four functions return false if /proc does not show the process.

/// Returns whether a signal or a debugger has stopped the process.
bool is_stopped(pid_t pid);
/// Returns whether the process's cgroup is frozen.
bool is_frozen(pid_t pid);

/// Returns the folder in /proc that shows a process's descriptors and mappings. Once the main thread has called
/// pthread_exit, only the folders of the other threads show them.
std::string folder_with_files(pid_t pid);
/// Returns what the kernel says of the process's descriptor with this number, or "".
std::string fdinfo_of(pid_t pid, const std::string& number);

/// Returns whether the process has started no program since it was forked, as with a subshell.
bool is_plain_fork(pid_t pid);
/// Returns whether the process has been killed, but has a thread in a wait that no signal ends, as in a hung driver.
bool is_stuck(pid_t pid);

/// Returns the status that waitpid would give for a process that has ended. Returns nullopt if the process is still
/// running, or if its parent has already collected the status.
std::optional<int> status_of_zombie(const ProcessId& process);

/// Returns whether `pid`, a number in our own pid namespace, belongs to `process`.
bool is_same_process(const ProcessId& process, pid_t pid);

sigset_t signal_set(std::initializer_list<int> numbers);

Fd open_pidfd(pid_t pid);
std::optional<pid_t> parent_pid(pid_t pid);
/// Returns `pid`, followed by the process's ancestors as far as /proc shows them.
std::vector<pid_t> lineage(pid_t pid);
std::optional<std::string> read_proc(pid_t pid, std::string_view name);
Strings command_line(pid_t pid);
/// Returns the value of the first option in a command line that has one of these names, or "".
std::string option_value(const Strings& arguments, std::initializer_list<std::string_view> names);
/// Returns a copy of the process's descriptor `number`, or an empty Fd if we may not trace the process.
Fd descriptor_of(pid_t pid, int number);
/// Returns the value that an environment variable had when the process started, or "".
std::string variable_of(pid_t pid, std::string_view name);
/// Returns whether the process has a descriptor of one of these files. Returns nullopt if we may not look, as after
/// `sudo` or `sg`.
std::optional<bool> has_descriptor(pid_t pid, const Strings& files);
/// Works as has_descriptor does, but also counts a file that the process has mapped. Reading the mappings takes a
/// millisecond for each thousand.
std::optional<bool> has_open(pid_t pid, const Strings& files);
/// Returns whether the process is in the cgroup v2 with this path, or in one below it.
bool is_in_cgroup(pid_t pid, const std::string& cgroup);
/// Answers as is_in_cgroup does, from the text of the process's file /proc/PID/cgroup without its last newline.
bool lists_cgroup(std::string_view cgroups, std::string_view cgroup);
/// Returns whether any process is in the cgroup v2 with this path, or in one below it.
bool is_populated(const std::string& cgroup);
const std::string& boot_id();

/// Returns the inode of /proc/self/ns/NAME, which identifies that namespace. The first answer is cached.
std::uint64_t our_namespace(std::string_view name);

}  // namespace gpuslot
