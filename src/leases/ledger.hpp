// One short line for each finished job, refusal and fault. The log is too wordy to keep a hundred thousand jobs.
#pragma once

#include <functional>

#include "leases/event.hpp"

namespace gpuslot {

/// Its texts are views of the file's.
struct LedgerEntry {
  enum class Type : char { job = 'j', nested = 'n', refusal = 'r', fault = 'f' };

  Type type = Type::job;  ///< nested: a holder inside a job, that ended after that job
  Duration end{};         ///< time since 1970
  Duration held{};
  Duration waited{};
  std::size_t gpus = 0;
  int exit_code = 0;
  std::string_view id;  ///< the start of the job's; for a nested one, of the job that it was inside
  std::string_view user;
  std::string_view slots;  ///< with commas between
  std::string_view name;
  Duration observed{};  ///< as in Event
  Duration idle{};
};

/// For a refusal or a fault. Like the log, it never throws, and a full disk loses the line.
void add_to_ledger(const Event& event) noexcept;
/// For the end of a lease.
void add_job_to_ledger(const Event& event, const Lease& lease) noexcept;

/// The line that a lease would get if it ended with this event; "" if its time is counted with its job's.
std::string ledger_line(const Event& event, const Lease& lease, const Leases& live);

std::string read_ledger();
/// Oldest first. Damaged lines are left out.
void for_each_entry(std::string_view text, const std::function<void(const LedgerEntry&)>& visit);

/// For `setup`: the first text of the file, with the jobs that the log still has.
std::string new_ledger(const std::vector<Event>& events);
/// For root: drops the oldest lines, once there are a quarter more jobs than this. No job does that work.
void trim_ledger(unsigned jobs);

}  // namespace gpuslot
