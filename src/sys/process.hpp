#pragma once

#include <sys/types.h>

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
/// Running, or waiting for a CPU.
bool is_at_work(pid_t pid);

/// Whether `pid`, as this process counts pids, is that process.
bool is_same_process(const ProcessId& process, pid_t pid);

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
const std::string& boot_id();

/// The inode of "/proc/self/ns/NAME".
std::uint64_t our_namespace(std::string_view name);

}  // namespace gpuslot
