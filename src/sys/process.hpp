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

/// Throws if there is no such process.
ProcessId identify(pid_t pid);

/// Whichever process has this pid, now or later.
ProcessId with_pid_alone(pid_t pid);

/// The pidfd keeps naming it, even if its pid is used again.
struct Process {
  pid_t pid = 0;
  Fd pidfd;

  [[nodiscard]] bool has_ended() const;
  void signal(int number) const;
};

/// The process behind a pidfd that another process has sent, whatever pid namespace that one is in.
/// Throws if it is no pidfd, or the process has ended or is outside our pid namespace.
Process process_behind(Fd pidfd);
ProcessId identify(const Process& process);

/// Whether this user could signal the process: it is theirs, or in a user namespace of theirs.
bool is_process_of(pid_t pid, uid_t user);

/// Nothing unless it is surely that very process, and this user could signal it: it is theirs, or in a user namespace
/// of theirs.
std::optional<Process> process_of_user(const ProcessId& id, uid_t user);

struct Liveness {
  bool alive = true;  ///< false only on proof
  Fd pidfd;           ///< readable once it ends; none in another pid namespace, or if we have no descriptor left
};
Liveness check_liveness(const ProcessId& process);
inline bool is_alive(const ProcessId& process) { return check_liveness(process).alive; }
/// False where nothing can be proved, as for a process in another pid namespace.
inline bool is_surely_alive(const ProcessId& process) { return static_cast<bool>(check_liveness(process).pidfd); }

/// Whether it has ended, or each of its threads is exiting. A process that held much memory takes seconds to exit.
bool is_ending(pid_t pid);
/// Each of these is false where /proc does not show the process.
bool is_stopped(pid_t pid);  ///< by a signal or a debugger
bool is_frozen(pid_t pid);
/// It has started no program since it was forked, as with a subshell.
bool is_plain_fork(pid_t pid);
/// It has been killed, but one of its threads is in a wait that no signal ends, as in a hung driver.
bool is_stuck(pid_t pid);
/// The status that waitpid would give for a process that has ended, until its parent has asked for that.
std::optional<int> status_of_zombie(const ProcessId& process);

/// Whether `pid`, as this process counts pids, is that process.
bool is_same_process(const ProcessId& process, pid_t pid);

sigset_t signal_set(std::initializer_list<int> numbers);

Fd open_pidfd(pid_t pid);
std::optional<pid_t> parent_pid(pid_t pid);
/// The process itself, then its ancestors as far as /proc shows them.
std::vector<pid_t> lineage(pid_t pid);
std::optional<std::string> read_proc(pid_t pid, std::string_view name);
Strings command_line(pid_t pid);
/// The value of the first of these options in a command line, or "".
std::string option_value(const Strings& arguments, std::initializer_list<std::string_view> names);
/// A copy of one of its descriptors; none unless we may trace it.
Fd descriptor_of(pid_t pid, int number);
/// The variable's value when the process started, or "".
std::string variable_of(pid_t pid, std::string_view name);
/// Whether it has a descriptor of one of these files. Nothing where we may not look, as after `sudo` or `sg`.
std::optional<bool> has_descriptor(pid_t pid, const Strings& files);
/// The same, or has one mapped. That takes a millisecond for each thousand mappings.
std::optional<bool> has_open(pid_t pid, const Strings& files);
/// Whether the cgroup v2 with this path, or one below it, has that process; or any process.
bool is_in_cgroup(pid_t pid, const std::string& cgroup);
bool is_populated(const std::string& cgroup);
const std::string& boot_id();

/// The inode of "/proc/self/ns/NAME", as it was when first asked for.
std::uint64_t our_namespace(std::string_view name);

}  // namespace gpuslot
