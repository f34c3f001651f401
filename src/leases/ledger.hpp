// One short line for each finished job, refusal and fault. The log is too wordy to keep a hundred thousand jobs.
#pragma once

#include <functional>

#include "leases/event.hpp"

namespace gpuslot {

/// Its texts are views of the file's.
struct LedgerEntry {
  enum class Type : char {
    job = 'j',
    nested = 'n',
    refusal = 'r',
    fault = 'f',
    waiter = 'w',
    inner = 'i',
    cancelled = 'c',
    requeued = 'q',
    foreign = 'u',
    lost = 'l',
    lost_waiter = 'v'
  };

  /// nested: a holder inside a job, that ended after that job. waiter: one that was cancelled in the queue.
  /// inner: a holder that ended inside a job, which accounts for its time. cancelled: a job that somebody has
  /// ended. requeued: a job's attempt that another has followed. foreign: use of a free GPU with no lease.
  /// lost: a job that was cut off, as by a reboot. lost_waiter: the same, in the queue.
  Type type = Type::job;
  Duration end{};  ///< time since 1970
  Duration held{};
  Duration waited{};
  std::size_t gpus = 0;
  std::optional<int> exit_code;  ///< nothing if it is not known
  std::string_view id;           ///< the start of the job's; for a nested one, of the job that it was inside
  std::string_view user;
  std::string_view slots;  ///< with commas between
  std::string_view name;
  Duration observed{};  ///< as in Event
  Duration idle{};
  bool has_passed = false;  ///< also where it was given back with no exit code

  [[nodiscard]] bool is_job() const { return type == Type::job || type == Type::cancelled || type == Type::lost; }
  [[nodiscard]] bool is_waiter() const { return type == Type::waiter || type == Type::lost_waiter; }
};

/// The line for a refusal, a fault, a lost job, a cancelled waiter or the end of foreign use; "" for any other event.
std::string ledger_line(const Event& event);
/// The line for the end of a lease; "" for a worker's standby lease.
std::string ledger_line(const Event& event, const Lease& lease, const Leases& live);

/// Under the log's lock. While the disk is full, the lines are kept in /run.
void append_to_ledger(const std::string& line);

std::string read_ledger();
/// Oldest first. Damaged lines are left out.
void for_each_entry(std::string_view text, const std::function<void(const LedgerEntry&)>& visit);

/// Newest first, for as long as `visit` returns true.
void for_each_entry_backwards(std::string_view text, const std::function<bool(const LedgerEntry&)>& visit);

/// For `setup`: the first text of the file, with the jobs that the log still has.
std::string new_ledger(const std::vector<Event>& events);
/// For root: drops the oldest lines, once there are a quarter more jobs than this. No job does that work.
void trim_ledger(unsigned jobs);

}  // namespace gpuslot
