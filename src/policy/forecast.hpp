// Why each waiter waits, and when it should start.
#pragma once

#include "policy/order.hpp"

namespace gpuslot {

struct Outlook {
  std::string reason;             ///< in a few words
  std::optional<Duration> start;  ///< the uptime, if every holder runs until its time limit and that settles it
};

/// One for each of `situation.earlier`, which is the whole queue in the order in which it is served.
/// Only the next `most_forecast_starts` get a start.
std::vector<Outlook> forecast(const Situation& situation);
constexpr std::size_t most_forecast_starts = 200;

}  // namespace gpuslot
