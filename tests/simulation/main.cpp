// usage: simulate STEPS [SEED]
#include <cstdio>

#include "simulation.hpp"
#include "sys/clock.hpp"

int main(int argc, char** argv) {
  using namespace gpuslot;
  const auto steps = parse_number<std::uint64_t>(argc > 1 ? argv[1] : "");
  const auto seed = parse_number<std::uint64_t>(argc > 2 ? argv[2] : "1");
  if (!steps || !seed) {
    std::fputs("usage: simulate STEPS [SEED]\n", stderr);
    return 2;
  }
  const Duration start = uptime();
  const simulation::Outcome outcome = simulation::simulate(*seed, *steps);
  const double minutes = in_seconds(uptime() - start + Duration(1)) / 60;
  std::puts(fmt::format("{} steps, {:.1f} million a minute: {} grants, {} into gaps, {} timeouts, {} pauses, {} kills "
                        "of the service\n{}",
                        outcome.steps, static_cast<double>(outcome.steps) / minutes / 1e6, outcome.grants, outcome.gaps,
                        outcome.timeouts, outcome.pauses, outcome.kills,
                        outcome.broken.empty() ? "No promise was broken." : outcome.broken)
                .c_str());
  return outcome.broken.empty() ? 0 : 1;
}
