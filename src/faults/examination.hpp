// Root's examination of a holder's cards, and how a member asks the health service for one.
#pragma once

#include "faults/verdict.hpp"
#include "sys/error.hpp"

namespace gpuslot {

enum class Examination {
  look,      ///< the quick checks and the kernel's log
  after,     ///< those and the probe, after work that has failed
  before,    ///< the same, before it
  idle,      ///< the same, of a slot that nobody holds
  busy,      ///< only whether a job's leftovers have its GPUs open, where its user may not look
  end,       ///< ends a lease that has been abandoned, if it can be ended
  routine,   ///< as `after`, for work that has passed
  news,      ///< only counts the kernel's new records, and says whether a card is being reset
  clean,     ///< clears what another user has left in the GPUs of a new lease
  trespass,  ///< only looks for trespassers on the GPUs of a lease, which may be anybody's, and notes them
  work,      ///< only reads the signs of work on a holder's cards
};

constexpr std::size_t largest_health_request = 256;

struct HealthRequest {
  Examination examination = Examination::look;
  std::string subject;  ///< the id of a lease, or the name of an idle slot

  /// "health 1 after 3f2a…".
  [[nodiscard]] std::string str() const;
  static HealthRequest parse(std::string_view text);
};

/// The reply is one JSON object.
std::string verdict_text(const Verdict& verdict);
std::string refusal_text(const std::exception& error);
/// Throws the refusal, if it is one.
Verdict parse_verdict(std::string_view text);

/// Nothing if the service is not listening. Throws if it refuses, or gives no answer in time.
std::optional<Verdict> ask_health_service(const HealthRequest& request, Duration timeout);

/// Any member can write a lease, so this refuses one that claims a GPU which its owner cannot have got.
void require_rightful(const Inventory& inventory, const Lease& lease);

struct Examined {
  Verdict verdict;
  Strings owed;  ///< the slots on which work has failed, and that cannot be probed yet
};

/// For root: examines the cards of a live lease, and marks the faulty ones. `in_job` is as for a Probe.
Examined examine_holder(const Lease& lease, Examination examination, bool in_job);

/// For any member: the lease's slots that fail the quick checks or are marked unhealthy, as lines. Each is logged once.
Strings report_faults(const Inventory& inventory, const Lease& lease, Examination examination);

}  // namespace gpuslot
