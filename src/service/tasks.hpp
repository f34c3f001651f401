// What the service has its workers do. Each task takes one argument and gives one result, both as JSON.
#pragma once

#include <atomic>

#include "client/protocol.hpp"
#include "faults/holder_work.hpp"
#include "leases/file_format.hpp"
#include "policy/core.hpp"
#include "service/exit_codes.hpp"
#include "sys/json_fields.hpp"

namespace gpuslot {

GPUSLOT_SPARSE_JSON(inline, Condition, state, reason, ends_silently, left_its_driver, foreign_processes, needs_setup,
                    host_index, drained, last_failure, fails_checks, is_outage, idle_vram, hides_memory)
GPUSLOT_JSON_FIELDS(HostView, conditions, own_work)
GPUSLOT_JSON_FIELDS(Remains, count, names, may_use_gpu, encloses_a_lease, strays)
GPUSLOT_JSON_FIELDS(UseReading, kind, obstacle, is_final, least_pause, is_costly, is_stalled, age, memory_used)
GPUSLOT_JSON_FIELDS(PredecessorsEnd, job, failure, is_lost)
GPUSLOT_JSON_FIELDS(CardFault, gpu, cause)
GPUSLOT_JSON_FIELDS(HolderExit, code, never_ran)

namespace action {
GPUSLOT_JSON_FIELDS(Observe, searched, asks_libraries, with_own_work, asks_for_memory)
GPUSLOT_JSON_FIELDS(Signal, lease, inside, kind)
GPUSLOT_JSON_FIELDS(Judge, lease, failed)
GPUSLOT_JSON_FIELDS(Warn, lease, text)
}  // namespace action

namespace task {

/// Returns the index of the GPU whose quick checks a worker is making, or -1. The value is in memory that the service
/// shares with its workers, so that the service can tell which card hangs.
std::atomic<int>& gpu_being_checked();

struct ObserveOrder {
  action::Observe observe;
  std::vector<GpuId> stuck;  ///< the cards whose checks would hang
};
GPUSLOT_JSON_FIELDS(ObserveOrder, observe, stuck)
HostView observe(const ObserveOrder& order);

Remains inspect(const Lease& lease);
Remains signal(const action::Signal& order);
bool tell(const action::Warn& warning);
Ruling judge(const action::Judge& order);
Strings clean(const Lease& lease);
std::vector<PredecessorsEnd> find_predecessors_ends(const std::vector<Predecessor>& jobs);

struct Measurement {
  Lease lease;
  HolderWork signs;          ///< the previous look's signs in the argument, and the new ones in the result
  bool skips_cards = false;  ///< set because reading the cards has hung a worker
  UseReading reading;
};
GPUSLOT_JSON_FIELDS(Measurement, lease, signs, skips_cards, reading)
Measurement measure(const Measurement& last);

/// How far a look for foreign use goes.
enum class Search { drivers, libraries, everything };
bool patrol(Search search);
bool end_foreign_spells(bool is_just_now);

/// Returns the faults of the leased cards. `stuck` lists the cards whose checks would hang.
std::vector<CardFault> watch_cards(const std::vector<GpuId>& stuck);
/// Logs the cards that have begun or ceased to fail the quick checks.
bool log_cards(const std::vector<GpuId>& stuck);
bool recover(const std::vector<GpuId>& gpus);
bool recheck(const std::vector<GpuId>& gpus);
bool notify(const std::string& notice);

/// The argument of a task that a member has asked for. A task that examines GPUs first sleeps for `delay`.
struct Inquiry {
  Duration delay{};
  uid_t user = 0;
  std::optional<Lease> lease;
  Examination examination = Examination::look;
  std::string slot;
  ProcessId foreign_process;
};
GPUSLOT_JSON_FIELDS(Inquiry, delay, user, lease, examination, slot, foreign_process)
struct Answer {
  std::string text;
  Strings owed;
};
GPUSLOT_JSON_FIELDS(Answer, text, owed)
Answer examine(const Inquiry& inquiry);
Answer check_slot(const Inquiry& inquiry);
Answer cancel_foreign(const Inquiry& inquiry);

/// Runs `setup` again, as is needed after a card has been partitioned another way.
bool set_up_again(bool through_systemd);

}  // namespace task
}  // namespace gpuslot
