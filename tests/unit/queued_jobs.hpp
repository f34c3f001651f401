// A host whose jobs are named by letters, for the tests of the queue.
#pragma once

#include "driven_core.hpp"
#include "sys/lists.hpp"

namespace gpuslot::testing {

inline std::string id_of(char letter) {
  std::string id(32, letter);
  return id;
}

class QueuedJobs : public DrivenCore {
 public:
  using DrivenCore::DrivenCore;

  void run(char id, uid_t user, const std::string& wanted, std::optional<Duration> limit = {}) {
    LeaseRequest request = run_request(id, user, wanted);
    request.time_limit = limit;
    ask(request);
    pass(Duration(1));
  }

  void end(char id, int exit_code = 0) {
    core.finish(id_of(id), exit_code, false);
    settle();
  }

  /// The letters of the holders, oldest first.
  [[nodiscard]] std::string holders() const {
    std::string letters;
    for (const Lease& lease : core.leases()) letters += lease.id[0];
    return letters;
  }

  /// Ends one holder after another, and returns them in that order.
  std::string run_down() {
    std::string letters;
    while (!core.leases().empty()) {
      letters += core.leases().front().id[0];
      end(letters.back());
    }
    return letters;
  }

  [[nodiscard]] std::vector<Waiter> queue() const {
    std::vector<LeaseRequest> waiters = core.memory().waiters;
    std::ranges::sort(waiters, {}, rank_in_queue);
    return in_order(core.inventory(), core.leases(), core.served(), mapped(waiters, as_waiter));
  }
};

}  // namespace gpuslot::testing
