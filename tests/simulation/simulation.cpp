#include "tests/simulation/simulation.hpp"

#include <algorithm>
#include <utility>

#include "oracle.hpp"
#include "service.hpp"
#include "sys/lists.hpp"

namespace gpuslot::simulation {
namespace {

using std::chrono::seconds;

constexpr std::uint64_t steps_for_each_host = 4000;
constexpr std::size_t most_clients = 12;
constexpr std::size_t users = 3;

class Simulation {
 public:
  Simulation(Dice& dice, const Faults& faults, Outcome& outcome)
      : dice_(dice), outcome_(outcome), service_(host_, dice, faults, outcome) {
    make_inventory();
    host_.faults.resize(host_.inventory.gpus.size());
    host_.offline.resize(host_.inventory.gpus.size());
    service_.start();
  }

  /// Returns the promise that it broke, or "".
  std::string step() {
    host_.now += Duration(1);
    std::vector<std::function<void()>> ready = clients_steps();
    if (service_.has_work()) ready.emplace_back([&] { service_.work(); });
    if (host_.service_is_down && one_in(3)) {
      service_.start();
    } else if (host_.now >= quiet_until_ && (ready.empty() || one_in(6))) {
      disturb();
    } else if (!ready.empty()) {
      ready[below(ready.size())]();
    } else {
      host_.now = std::max(
          host_.now, std::min({quiet_until_, host_.now + seconds(1), service_.next_time().value_or(Duration::max())}));
    }
    service_.update_host();
    return service_.broken.empty() ? check_host(host_) : service_.broken;
  }

 private:
  std::size_t below(std::size_t end) { return dice_.below(end); }
  bool one_in(std::size_t count) { return dice_.one_in(count); }
  Duration up_to(Duration longest) { return dice_.up_to(longest); }

  /// Up to six GPUs of two architectures, in slots of one or two, some of them shared.
  void make_inventory() {
    Inventory& inventory = host_.inventory;
    for (unsigned number = 0, count = 1 + static_cast<unsigned>(below(6)); number < count; ++number) {
      Gpu& gpu = inventory.gpus.emplace_back();
      gpu.id.pci = PciAddress{0, number + 1};
      gpu.arch = one_in(2) ? "gfx90a" : "gfx942";
      gpu.hive = below(3);
      if (number > 0 && inventory.slots.back().gpus.size() == 1 && one_in(5)) {
        inventory.slots.back().gpus.push_back(number);
      } else {
        inventory.slots.push_back({fmt::format("slot{}", number), {number}, one_in(3) ? 2U : 1U});
      }
    }
    limit_rate_ = one_in(2) ? 6 : 1;
    inventory.settings.queue.backfill = !one_in(5);
    // Half of the hosts are shared among users by rules.
    if (one_in(2)) return;
    inventory.settings.queue.order = one_in(3) ? QueueOrder::arrival : QueueOrder::fair;
    inventory.settings.queue.per_user = one_in(2) ? 0 : 1 + static_cast<unsigned>(below(3));
    for (Slot& slot : inventory.slots) {
      if (!one_in(6)) continue;
      slot.users = {"some"};
      slot.uids = {1, 2};
    }
  }

  // What happens to the host.

  void disturb() {
    ++host_.changes;
    const std::size_t choice = below(40);
    if (choice < 13) return arrive();
    if (choice < 15) return start_container();
    if (choice < 24) return disturb_holder();
    if (choice < 25) return kill_client();
    if (choice < 28) return pause_clients();
    if (choice < 31) return resume_clients();
    if (choice < 35) return one_in(12) ? change_rules() : change_card();
    quiet_until_ = host_.now + up_to(2 * longest_delay);
  }

  Client& add_client(HolderKind kind) {
    Client& client = host_.clients.emplace_back();
    const auto pid = static_cast<pid_t>(++processes_);
    client.request = {.id = std::to_string(pid),
                      .holder = {.kind = kind,
                                 .uid = kind == HolderKind::probe ? 0 : static_cast<uid_t>(1 + below(users)),
                                 .processes = {{pid}}},
                      .arrival = host_.now};
    if (one_in(4)) client.request.deadline = host_.now + (one_in(4) ? Duration(0) : up_to(seconds(30)));
    if (kind == HolderKind::job) client.request.holder.processes.caller = ProcessId{pid};
    if (kind == HolderKind::job && one_in(limit_rate_))
      client.request.time_limit = up_to(seconds(one_in(2) ? 20 : 100));
    return client;
  }

  void ask_for_pool(Client& client, const std::string& family) {
    for (const Slot& slot : host_.inventory.slots) {
      const auto belongs = [&](std::size_t gpu) { return family == "any" || host_.inventory.gpus[gpu].arch == family; };
      if (std::ranges::all_of(slot.gpus, belongs) && is_open_to(slot, client)) client.wanted.pool.push_back(slot.gpus);
    }
    client.wanted.slots = client.wanted.count = one_in(4) ? 2 : 1;
    client.request.needs.requests = {fmt::format("{}-{}", family, client.wanted.count)};
  }

  void ask_for(Client& client, const Strings& requests, const Selection& gpus) {
    client.request.needs.requests = requests;
    for (const Slot& slot : host_.inventory.slots) {
      const std::size_t before = client.wanted.gpus.size();
      if (requests[0] == "all" && !is_open_to(slot, client)) continue;
      std::ranges::copy_if(slot.gpus, std::back_inserter(client.wanted.gpus),
                           [&](std::size_t gpu) { return contains(gpus, gpu); });
      client.wanted.slots += client.wanted.gpus.size() > before ? 1 : 0;
    }
  }

  void arrive() {
    if (host_.clients.size() >= most_clients) return;
    const Inventory& inventory = host_.inventory;
    const Slot& slot = inventory.slots[below(inventory.slots.size())];
    const std::size_t choice = below(12);
    Client& client = add_client(choice == 0 ? HolderKind::probe : one_in(5) ? HolderKind::starting : HolderKind::job);
    client.request.needs.for_probe = choice == 0;
    if (choice < 3) return ask_for(client, {slot.name}, slot.gpus);
    if (choice < 4) return ask_for(client, {inventory.gpus[slot.gpus.back()].id.str()}, {slot.gpus.back()});
    if (choice < 5) return ask_for(client, {"all"}, inventory.offered());
    ask_for_pool(client, choice < 7 ? inventory.gpus[slot.gpus[0]].arch : "any");
  }

  /// Inside a job, or as the prestart hook after precreate.
  void start_container() {
    const Body* body = any_body();
    if (body == nullptr || host_.clients.size() >= most_clients) return;
    const Lease& lease = body->lease;
    if (lease.holder.kind == HolderKind::job) {
      Client& client = add_client(HolderKind::container);
      client.request.holder.uid = lease.holder.uid;
      client.request.jobs_around = {lease.id};
      ask_for_pool(client, "any");
    } else if (lease.holder.kind == HolderKind::starting && !is_asked_for(lease.id)) {
      Client& client = add_client(HolderKind::container);
      client.request.holder.uid = lease.holder.uid;
      client.request.id = lease.id;
      ask_for(client, mapped(lease.held.gpus, std::mem_fn(&GpuId::str)), host_.inventory.find(lease.held.gpus));
    }
  }

  [[nodiscard]] bool is_asked_for(const std::string& id) const {
    return std::ranges::any_of(host_.clients, [&](const Client& client) { return client.request.id == id; });
  }

  Body* any_body() {
    if (host_.bodies.empty()) return nullptr;
    return &std::next(host_.bodies.begin(), static_cast<std::ptrdiff_t>(below(host_.bodies.size())))->second;
  }

  /// Its main process ends, its leftover does something, its `run` is killed, or it is cancelled.
  void disturb_holder() {
    using Leftover = Body::Leftover;
    Body* body = any_body();
    if (body == nullptr) return;
    const std::string id = body->lease.id;
    if (body->run && one_in(10)) {
      body->run = false;
      service_.tell([&](Core& core) { core.caller_ended(id, true); });
    } else if (body->lease.is_logged() && one_in(10)) {
      service_.tell([&](Core& core) { core.cancel(id, 0); });
    } else if (std::exchange(body->main, false)) {
      body->exit_code = one_in(3) ? 1 : 0;
      if (body->lease.is_run() && one_in(3)) body->leftover = one_in(2) ? Leftover::idle : Leftover::at_work;
      service_.tell([&](Core& core) { core.main_ended(id); });
    } else if (body->leftover == Leftover::idle && body->fence_is_open && one_in(2)) {
      body->leftover = Leftover::at_work;
    } else if (body->leftover != Leftover::none) {
      body->leftover = one_in(2) ? Leftover::idle : Leftover::none;
    }
  }

  void kill_client() {
    if (host_.clients.empty()) return;
    const std::string id = host_.clients[below(host_.clients.size())].request.id;
    remove_client(id);
    service_.tell([&](Core& core) { core.leave(id); });
  }

  /// Ctrl-Z and a cgroup's freezer often catch several at once. To others, the two look the same.
  void pause_clients() {
    const std::size_t first = one_in(2) ? 0 : below(most_clients);
    const std::size_t end = std::min(host_.clients.size(), first + 1 + below(4));
    for (std::size_t index = first; index < end; ++index) {
      Client& client = host_.clients[index];
      if (!std::exchange(client.paused, true)) ++outcome_.pauses;
    }
  }

  void resume_clients() {
    Strings resumed;
    for (Client& client : host_.clients) {
      if (!client.paused || one_in(3)) continue;
      client.paused = false;
      resumed.push_back(client.request.id);
    }
    service_.tell([&](Core& core) {
      for (const auto& id : resumed) core.resume(id);
    });
  }

  void change_card() {
    const std::size_t gpu = below(host_.inventory.gpus.size());
    constexpr std::array faults{State::foreign, State::unhealthy, State::missing};
    if (!one_in(4)) {
      host_.faults[gpu] = one_in(4) ? faults.at(below(faults.size())) : State::free;
      return;
    }
    host_.offline[gpu] = one_in(4);
    service_.host_changed();
  }

  /// `setup` makes the queue fair, after which each user's waiters have a line of their own.
  void change_rules() {
    if (std::exchange(host_.inventory.settings.queue.order, QueueOrder::fair) == QueueOrder::fair) return;
    for (Client& client : host_.clients) client.entitled_since.reset();
    service_.host_changed();
  }

  // What the clients do. It follows src/client/acquire.cpp and src/jobs/supervision.cpp.

  std::vector<std::function<void()>> clients_steps() {
    std::vector<std::function<void()>> steps;
    if (host_.service_is_down) return steps;
    for (const Client& client : host_.clients) {
      if (client.paused) continue;
      if (!client.has_asked) steps.emplace_back([this, &client] { ask(client); });
      if (client.offer) steps.emplace_back([this, &client] { take(client); });
    }
    for (auto& entry : host_.bodies) {
      if (Body& body = entry.second; body.run && !body.main && !body.has_reported)
        steps.emplace_back([this, &body] { report(body); });
    }
    return steps;
  }

  void ask(Client client) {
    remove_client(client.request.id);
    try {
      service_.ask(host_.clients.emplace_back(std::move(client)));
    } catch (const Error&) {  // its id is in use: the `starting` lease has been taken over
      host_.clients.pop_back();
    }
  }

  void take(const Client& client) {
    const std::string id = client.request.id;
    remove_client(id);
    if (!service_.take(id)) service_.broken = "an offer has gone unnoticed";
  }

  void report(Body& body) {
    body.has_reported = true;
    service_.tell([id = body.lease.id, code = body.exit_code, has_leftovers = body.leftover != Body::Leftover::none](
                      Core& core) { core.finish(id, code, has_leftovers); });
  }

  void remove_client(const std::string& id) {
    ++host_.changes;
    std::erase_if(host_.clients, [&](const Client& client) { return client.request.id == id; });
  }

  Dice& dice_;
  Outcome& outcome_;
  Host host_{.now = seconds(1)};
  SimulatedService service_;

  std::size_t limit_rate_ = 1;  ///< one in so many jobs has a time limit
  std::uint64_t processes_ = 0;
  Duration quiet_until_{};
};

}  // namespace

Outcome simulate(std::uint64_t seed, std::uint64_t steps, const Faults& faults) {
  Dice dice(seed);
  Outcome outcome;
  while (outcome.steps < steps) {
    Simulation simulation(dice, faults, outcome);
    do {
      ++outcome.steps;
      if (const std::string broken = simulation.step(); !broken.empty()) {
        outcome.broken = fmt::format("{} (seed {}, step {})", broken, seed, outcome.steps);
        return outcome;
      }
    } while (outcome.steps < steps && outcome.steps % steps_for_each_host != 0);
  }
  return outcome;
}

}  // namespace gpuslot::simulation
