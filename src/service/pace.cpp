#include "service/pace.hpp"

#include "sys/error.hpp"

namespace gpuslot {

Duration Pace::delay_for(uid_t user, const std::string& subject, Duration now) {
  constexpr Duration between_probes = std::chrono::seconds(2);
  constexpr int probes_at_once = 10;
  constexpr Duration longest_wait = std::chrono::seconds(10);
  if (user == 0) return {};
  std::erase_if(paid_until_, [&](const auto& each) { return each.second <= now; });
  Duration& paid_until = paid_until_.try_emplace({user, subject}, now).first->second;
  const Duration delay = std::max(paid_until - (probes_at_once - 1) * between_probes - now, Duration(0));
  if (delay > longest_wait)
    throw Error("you have asked for too many probes of it; wait a few seconds", Exit::timed_out);
  paid_until += between_probes;
  return delay;
}

}  // namespace gpuslot
