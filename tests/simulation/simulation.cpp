#include "tests/simulation/simulation.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "ends.hpp"
#include "oracle.hpp"
#include "sys/lists.hpp"

namespace gpuslot::simulation {
namespace {

using std::chrono::seconds;
using Next = Client::Next;

constexpr std::uint64_t steps_for_each_host = 4000;
constexpr std::size_t most_clients = 12;
constexpr std::size_t users = 3;

class Simulation {
 public:
  Simulation(std::mt19937_64& dice, const Rules& rules, Outcome& outcome)
      : dice_(dice), rules_(rules), outcome_(outcome), ends_(host_, dice, rules, outcome) {
    make_inventory();
    host_.faults.resize(host_.inventory.gpus.size());
    host_.offline.resize(host_.inventory.gpus.size());
  }

  /// Returns the promise that it broke, or "".
  std::string step() {
    host_.now += Duration(1);
    ends_.update_leases();
    const std::vector<std::size_t> ending = ends_.ready();
    std::vector<std::size_t> ready;
    for (std::size_t index = 0; index < host_.clients.size(); ++index) {
      if (can_act(host_.clients[index])) ready.push_back(index);
    }
    if (host_.now >= quiet_until_ && ((ready.empty() && ending.empty()) || one_in(4))) {
      disturb();
    } else if (!ending.empty() && (ready.empty() || one_in(2))) {
      broken_ = ends_.take_step(ending[below(ending.size())]);
    } else if (!ready.empty()) {
      act(ready[below(ready.size())]);
    } else {
      pass_time();
    }
    ends_.update_leases();
    return broken_.empty() ? check_host(host_) : broken_;
  }

 private:
  // Not std::uniform_int_distribution, which differs between libraries.
  std::size_t below(std::size_t end) { return dice_() % end; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  Duration up_to(Duration longest) { return Duration(below(static_cast<std::size_t>(longest.count()))); }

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
    // Half of the hosts are shared among users by rules.
    if (one_in(2)) return;
    inventory.settings.queue = {one_in(3) ? QueueOrder::arrival : QueueOrder::fair,
                                one_in(2) ? 0 : 1 + static_cast<unsigned>(below(3))};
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
    if (choice < 24) return ends_.disturb();
    if (choice < 25) return kill_client();
    if (choice < 28) return pause_clients();
    if (choice < 31) return resume_clients();
    if (choice < 35) return one_in(12) ? change_rules() : change_card();
    if (choice < 36) {
      host_.lock_is_stuck = !host_.lock_is_stuck && one_in(4);
      return;
    }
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
    if (host_.leases.empty()) return;
    const Lease& lease = host_.leases[below(host_.leases.size())];
    if (lease.holder.kind == HolderKind::job) {
      Client& client = add_client(HolderKind::container);
      client.request.holder.uid = lease.holder.uid;
      client.request.job = lease.file;
      ask_for_pool(client, "any");
    } else if (lease.holder.kind == HolderKind::starting) {
      Client& client = add_client(HolderKind::container);
      client.request.holder.uid = lease.holder.uid;
      client.request.starting_lease = lease.id;
      ask_for(client, mapped(lease.held.gpus, std::mem_fn(&GpuId::str)), host_.inventory.find(lease.held.gpus));
    }
  }

  void kill_client() {
    if (!host_.clients.empty()) remove_client(below(host_.clients.size()));
  }

  /// Ctrl-Z and a cgroup's freezer often catch several at once. To others, the two look the same.
  void pause_clients() {
    const std::size_t first = one_in(2) ? 0 : below(most_clients);
    const std::size_t end = std::min(host_.clients.size(), first + 1 + below(4));
    for (std::size_t index = first; index < end; ++index) {
      Client& client = host_.clients[index];
      if (!std::exchange(client.paused, true)) ++outcome_.pauses;
      ++client.pauses;
    }
  }

  /// One that was asleep finds that its FIFO has closed, and looks again.
  void resume_clients() {
    for (Client& client : host_.clients) {
      if (!client.paused || one_in(3)) continue;
      client.paused = false;
      if (client.next == Next::sleep) client.next = Next::observe;
    }
  }

  void change_card() {
    const std::size_t gpu = below(host_.inventory.gpus.size());
    constexpr std::array faults{State::foreign, State::unhealthy, State::missing};
    if (!one_in(4)) {
      host_.faults[gpu] = one_in(4) ? faults.at(below(faults.size())) : State::free;
      return;
    }
    host_.offline[gpu] = one_in(4);
    ++host_.marks_version;
    ++host_.table_events;
  }

  /// `setup` makes the queue fair, after which each user's waiters have a line of their own.
  void change_rules() {
    if (std::exchange(host_.inventory.settings.queue.order, QueueOrder::fair) == QueueOrder::fair) return;
    ++host_.marks_version;
    ++host_.table_events;
    for (Client& client : host_.clients) {
      client.entitled_since.reset();
      if (rules_.new_rules_wake_every_waiter && client.next == Next::sleep) client.next = Next::observe;
    }
  }

  void pass_time() {
    Duration next = std::min(quiet_until_, host_.now + seconds(1));
    for (const Client& client : host_.clients) {
      if (!client.paused && client.next == Next::sleep && client.watch.time) next = std::min(next, *client.watch.time);
    }
    host_.now = std::max(host_.now, next);
  }

  // What a process does. It follows src/grants/acquire.cpp.

  [[nodiscard]] const Client* find_client(const std::string& id) const {
    const auto found =
        std::ranges::find_if(host_.clients, [&](const Client& client) { return client.request.id == id; });
    return found == host_.clients.end() ? nullptr : &*found;
  }

  [[nodiscard]] bool is_woken(const Client& client) const {
    const Watch& watch = client.watch;
    for (std::size_t index = 0; index < watch.waiters.size(); ++index) {
      const Client* other = find_client(watch.waiters[index].id);

      if (other == nullptr || (rules_.a_pause_wakes_waiters && other->pauses != client.pauses_seen[index])) return true;
    }
    // Once a holder's main process has gone, a waiter looks once a second.
    const auto has_died = [&](const Lease& lease) {
      const auto body =
          std::ranges::find_if(host_.bodies, [&](const Body& each) { return each.lease.file == lease.file; });
      if (body != host_.bodies.end() && (body->main || body->has_file))
        return !body->main && host_.now >= client.seen.time + polling_interval;
      return lease.holder.kind != HolderKind::starting || !lease.deadline || *lease.deadline > host_.now;
    };
    return (watch.table && client.seen.table_events != host_.table_events) ||
           (watch.time && *watch.time <= host_.now) || std::ranges::any_of(watch.holders, has_died);
  }

  [[nodiscard]] bool can_act(const Client& client) const {
    if (client.paused) return false;
    if (client.next == Next::commit) return !host_.lock_is_stuck || client.ticket == 0;
    return client.next == Next::observe || is_woken(client);
  }

  Decision decide_for(const Client& client) {
    std::array<std::vector<Waiter>, 2> sides;
    bool is_later = false;
    for (const Client& other : host_.clients) {
      is_later = is_later || (&other == &client && client.ticket != 0);
      if (&other == &client || other.ticket == 0 || other.request.deadline.value_or(Duration::max()) <= host_.now)
        continue;
      sides.at(is_later ? 1 : 0)
          .push_back({.id = other.request.id,
                      .holder = {.uid = other.request.holder.uid},
                      .needs = other.request.needs,
                      .since = other.request.arrival,
                      .paused = other.paused});
    }
    // As in src/leases/queue.cpp, only a fair queue reads on past the request's own place.
    if (host_.inventory.settings.queue.order == QueueOrder::arrival) sides[1].clear();
    return rules_.decide(
        {host_.inventory, client.seen.conditions, client.seen.leases, sides[0], host_.now, sides[1], host_.served},
        client.request);
  }

  void act(std::size_t index) {
    Client& client = host_.clients[index];
    if (client.next == Next::commit) return host_.lock_is_stuck ? join_queue(index) : commit(index);
    if (client.next == Next::sleep) ++outcome_.wakes;
    client.seen = {host_.leases, {}, host_.table_events, host_.marks_version, host_.changes, made_.size(), host_.now};
    for (std::size_t gpu = 0; gpu < host_.faults.size(); ++gpu) {
      const State fault = host_.faults[gpu];
      const State state = std::max(fault, host_.offline[gpu] ? State::offline : State::free);
      client.seen.conditions.push_back({.state = state, .ends_silently = fault != State::free && fault == state});
    }
    Decision decision = decide_for(client);
    if (!std::holds_alternative<Grant>(decision)) ends_.ask_service();
    if (const auto* refusal = std::get_if<Refuse>(&decision)) {
      outcome_.timeouts += refusal->code == Exit::timed_out ? 1 : 0;
      host_.table_events += client.ticket != 0 ? 1 : 0;
      remove_client(index);
    } else if (std::holds_alternative<Grant>(decision)) {
      client.next = Next::commit;
    } else if (client.ticket == 0) {
      join_queue(index);
    } else {
      client.next = Next::sleep;
      client.watch = std::move(std::get<Wait>(decision).watch);
      client.pauses_seen =
          mapped(client.watch.waiters, [&](const Waiter& waiter) { return find_client(waiter.id)->pauses; });
    }
  }

  void join_queue(std::size_t index) {
    Client client = std::move(host_.clients[index]);
    remove_client(index);
    client.ticket = ++tickets_;
    client.request.has_waited = true;
    client.next = Next::observe;
    host_.clients.push_back(std::move(client));
  }

  void commit(std::size_t index) {
    Client& client = host_.clients[index];
    client.next = Next::observe;
    Observation& seen = client.seen;
    if (seen.marks_version != host_.marks_version || host_.now - seen.time > seconds(2)) return;
    if (rules_.commit_reads_new_leases) {
      seen.leases.insert(seen.leases.end(), made_.begin() + static_cast<std::ptrdiff_t>(seen.leases_made), made_.end());
    }
    Decision decision = decide_for(client);
    auto* grant = std::get_if<Grant>(&decision);
    if (grant == nullptr) return;
    if (grant->based_on) {
      const auto is_basis = [&](const Lease& lease) { return lease.file == grant->based_on->file; };
      if (rules_.commit_checks_the_job && std::ranges::none_of(host_.leases, is_basis)) return;
      if (grant->based_on->id == grant->lease.id) {
        host_.table_events += std::erase_if(host_.bodies, [&](const Body& body) { return is_basis(body.lease); });
        std::erase_if(host_.leases, is_basis);
      }
    }
    grant->lease.file = std::to_string(grant->lease.written_ns = static_cast<std::int64_t>(made_.size()) + 1);
    broken_ = check_grant(host_, client, grant->lease);
    if (!grant->based_on) host_.served[grant->lease.holder.uid] = {grant->lease.since, grant->lease.arrival()};
    ends_.add(made_.emplace_back(grant->lease));
    host_.table_events += client.ticket != 0 ? 1 : 0;
    ++outcome_.grants;
    remove_client(index);
  }

  void remove_client(std::size_t index) {
    ++host_.changes;
    host_.clients.erase(host_.clients.begin() + static_cast<std::ptrdiff_t>(index));
  }

  std::mt19937_64& dice_;
  const Rules& rules_;
  Outcome& outcome_;
  Host host_;
  Ends ends_;
  Leases made_;

  std::uint64_t processes_ = 0;
  std::uint64_t tickets_ = 0;
  Duration quiet_until_{};
  std::string broken_;
};

}  // namespace

Outcome simulate(std::uint64_t seed, std::uint64_t steps, const Rules& rules) {
  std::mt19937_64 dice(seed);
  Outcome outcome;
  while (outcome.steps < steps) {
    Simulation simulation(dice, rules, outcome);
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
