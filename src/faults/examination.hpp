// Root's examination of a holder's cards, and how a member asks the health service for one.
#pragma once

#include "faults/probe.hpp"
#include "faults/verdict.hpp"
#include "sys/error.hpp"

namespace gpuslot {

enum class Examination {
  look,    ///< the quick checks and the kernel's log
  after,   ///< those and the probe, after the holder's work
  before,  ///< the same, before it
  idle,    ///< the same, of a slot that nobody holds
  busy,    ///< only whether a job's leftovers have its GPUs open, where its user may not look
  end,     ///< ends a lease that has been abandoned, if it can be ended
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

/// For root: examines the cards of a live lease, and marks the faulty ones.
/// Any member can write a lease, so it refuses one that claims a GPU which its owner cannot have got.
Verdict examine_holder(const Lease& lease, Examination examination, Probe::Role role);

/// For any member: the lease's slots that fail the quick checks or are marked unhealthy, as lines. Each is logged once.
Strings report_faults(const Inventory& inventory, const Lease& lease, Examination examination);

}  // namespace gpuslot
