// What src/service does for the core, on the simulated host.
#pragma once

#include "simulation.hpp"

namespace gpuslot::simulation {

class SimulatedService {
 public:
  SimulatedService(Host& host, Dice& dice, const Faults& faults, Outcome& outcome);

  void kill();
  void start();

  /// Whether it has anything to do just now, and doing one such thing. The core's own time is among them.
  [[nodiscard]] bool has_work() const;
  void work();
  [[nodiscard]] std::optional<Duration> next_time() const;

  /// Passes an event to the core, unless the service is down.
  void tell(const std::function<void(Core&)>& event);
  void host_changed();
  void ask(Client& client);
  /// The client becomes a body, if its offer still holds.
  bool take(const std::string& id);

  /// Brings the host's leases and each client's offer up to date.
  void update_host();

  std::string broken;  ///< the promise that an action has broken

 private:
  /// What a worker has found, and has yet to bring back.
  using Result = std::function<void(Core&)>;

  [[nodiscard]] Inventory inventory_for_core() const;
  [[nodiscard]] bool is_due() const;
  Client* find_client(const std::string& id);
  [[nodiscard]] Remains remains_of(const Body& body) const;

  void carry_out(const action::Observe& observe);
  void carry_out(const action::Offer& offer);
  void carry_out(const action::KeepPlace& keep);
  void carry_out(const action::ForgetPlace& forget);
  void carry_out(const action::Reject& reject);
  void carry_out(const action::CheckWaiter& check);
  void carry_out(const action::Store& store);
  void carry_out(const action::FindExit& find);
  void carry_out(const action::Inspect& inspect);
  void carry_out(const action::Signal& signal);
  void carry_out(const action::CloseFence& close);
  void carry_out(const action::Judge& judge);
  void carry_out(const action::Measure& measure);
  void carry_out(const action::TellEnd& end);
  void carry_out(const action::Release& release);
  /// The rest only say something.
  template <typename Other>
  void carry_out(const Other& /*other*/) {}

  void settle();
  void give_to_worker(const Action& action, std::function<Result()> task);

  /// An action that a worker has, before and after it has done its part.
  struct Task {
    std::size_t kind = 0;
    std::function<Result()> run;
    Result result;
  };

  Host& host_;
  Dice& dice_;
  const Faults& faults_;
  Outcome& outcome_;
  std::size_t kill_rate_;  ///< it is killed at one in so many actions and steps; 0 for never

  std::optional<Core> core_;
  std::vector<Task> tasks_;
  bool is_observation_fresh_ = false;

  std::map<std::string, Lease> stored_leases_;
  std::map<std::string, LeaseRequest> stored_waiters_;
  LastServed stored_served_;
};

}  // namespace gpuslot::simulation
