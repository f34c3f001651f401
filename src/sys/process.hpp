#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sys/fd.hpp"
#include "sys/text.hpp"

namespace gpuslot {

/// Names one process for the length of a boot, though its pid may be reused.
struct ProcessId {
  pid_t pid = 0;
  std::uint64_t pid_namespace = 0;   ///< the one that `pid` is a number in
  std::uint64_t start = 0;           ///< clock ticks since boot; 0 if /proc hid it
  std::uint64_t time_namespace = 0;  ///< /proc shifts `start` by its reader's time namespace
  std::uint64_t pidfs_id = 0;        ///< unique since Linux 6.9, and not hidden by hidepid; else 0

  bool operator==(const ProcessId&) const = default;
  /// The five numbers in order, with spaces between.
  [[nodiscard]] std::string str() const;
  static std::optional<ProcessId> parse(std::string_view text);
};

/// Throws if there is no such process.
ProcessId identify(pid_t pid);

/// Whichever process has this pid, now or later.
ProcessId with_pid_alone(pid_t pid);

struct Liveness {
  bool alive = true;     ///< false only on proof
  bool stopped = false;  ///< by a signal, such as Ctrl-Z
  Fd pidfd;              ///< readable once it ends; none for a process in another pid namespace
};
Liveness look_at(const ProcessId& process);

/// Whether `pid`, as this process counts pids, is that process.
bool is_same_process(const ProcessId& process, pid_t pid);

Fd open_pidfd(pid_t pid);
std::optional<pid_t> parent_pid(pid_t pid);
/// The process itself, then its ancestors as far as /proc shows them.
std::vector<pid_t> lineage(pid_t pid);
std::optional<std::string> read_proc(pid_t pid, std::string_view name);
Strings command_line(pid_t pid);
/// The variable's value when the process started, or "".
std::string variable_of(pid_t pid, std::string_view name);
const std::string& boot_id();

/// Our user id outside the user namespace that a rootless engine runs its hooks in.
uid_t host_uid();
/// Root on the host, not merely in a user namespace.
bool is_real_root();
/// The name in /etc/passwd, or the number.
std::string user_name(uid_t uid);

}  // namespace gpuslot
