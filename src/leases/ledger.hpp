// The ledger, which has one short line for each finished job, refusal and fault. The log is too wordy to keep a hundred
// thousand jobs.
#pragma once

#include <functional>

#include "leases/event.hpp"

namespace gpuslot {

/// One line of the ledger. The string views point into the text that the line was parsed from.
struct LedgerEntry {
  enum class Type : char {
    job = 'j',
    nested = 'n',  ///< a holder inside a job, which ended after that job
    refusal = 'r',
    fault = 'f',
    waiter = 'w',      ///< a waiter that was cancelled in the queue
    inner = 'i',       ///< a holder that ended inside a job, which accounts for the holder's time
    cancelled = 'c',   ///< a job that somebody has ended
    requeued = 'q',    ///< an attempt of a job that was then queued again
    foreign = 'u',     ///< foreign use of a free GPU
    lost = 'l',        ///< a job that was cut off, as by a reboot
    lost_waiter = 'v'  ///< a waiter that was cut off in the queue, as by a reboot
  };

  Type type = Type::job;
  Duration end{};  ///< time since 1970
  Duration held{};
  Duration waited{};
  std::size_t gpus = 0;
  std::optional<int> exit_code;  ///< nullopt if not known
  std::string_view id;           ///< the start of the job's id; for Type::nested, that of the enclosing job
  std::string_view user;
  std::string_view slots;  ///< separated by commas
  std::string_view name;
  Duration observed{};  ///< as in Event
  Duration idle{};
  bool has_passed = false;  ///< the exit code is 0, or the lease was given back as passed with no exit code

  [[nodiscard]] bool is_job() const { return type == Type::job || type == Type::cancelled || type == Type::lost; }
  [[nodiscard]] bool is_waiter() const { return type == Type::waiter || type == Type::lost_waiter; }
};

/// Returns the line for a refusal, a fault, a lost job, a cancelled waiter or the end of foreign use. Returns "" for
/// any other event.
std::string ledger_line(const Event& event);
/// Returns the lines for the end of a lease, or "" for a worker's standby lease.
std::string ledger_line(const Event& event, const Lease& lease, const Leases& live);

/// Appends a line to the ledger. Call it under the log's lock. While the disk is full, the lines are kept in /run.
void append_to_ledger(const std::string& line);

std::string read_ledger();
/// Visits each entry of a ledger's text, oldest first. Damaged lines are left out.
void for_each_entry(std::string_view text, const std::function<void(const LedgerEntry&)>& visit);

/// Visits the entries of a ledger's text, newest first, for as long as `visit` returns true.
void for_each_entry_backwards(std::string_view text, const std::function<bool(const LedgerEntry&)>& visit);

/// Returns the text with which `setup` starts the ledger: the header, and the jobs that the log still has.
std::string new_ledger(const std::vector<Event>& events);
/// Drops the oldest lines so that `jobs` jobs remain, once the ledger has a quarter more than that. Needs root. `setup`
/// and `check` call this, so that no job has to do the work.
void trim_ledger(unsigned jobs);

}  // namespace gpuslot
