// Why each waiter waits, and when it should start.
#pragma once

#include "policy/order.hpp"

namespace gpuslot {

struct Outlook {
  std::string reason;  ///< in a few words
  /// The uptime at which the waiter starts if every holder runs until its time limit. Unset if the limits do not settle
  /// that.
  std::optional<Duration> start;
};

/// Returns an outlook for each waiter of `situation.earlier`, which must be the whole queue in the order in which it is
/// served. Only the next `most_forecast_starts` waiters to start get a start time.
std::vector<Outlook> forecast(const Situation& situation);
constexpr std::size_t most_forecast_starts = 200;

}  // namespace gpuslot
