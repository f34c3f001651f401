#include "policy/decide.hpp"

#include <algorithm>

#include "policy/overview.hpp"
#include "policy/subset.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// How long a `starting` lease lasts. Its engine may be a service, which outlives a start that fails.
constexpr Duration time_to_start = std::chrono::seconds(30);
constexpr std::size_t most_requests = 1024;

const Lease* starting_lease_of(const Leases& leases, const LeaseRequest& request) {
  const auto found = std::ranges::find_if(leases, [&](const Lease& lease) {
    return lease.holder.kind == HolderKind::starting && lease.id == request.starting_lease &&
           lease.holder.uid == request.holder.uid &&
           mapped(lease.gpus, std::mem_fn(&GpuId::str)) == request.needs.requests;
  });
  return found == leases.end() ? nullptr : &*found;
}

const Lease* job_of(const Leases& leases, const LeaseRequest& request) {
  const auto found = std::ranges::find(leases, request.job, &Lease::id);
  return request.job.empty() || found == leases.end() ? nullptr : &*found;
}

Grant grant(const Situation& situation, const LeaseRequest& request, const Selection& gpus) {
  const Inventory& inventory = situation.inventory;
  const HolderKind kind = request.holder.kind;
  Lease lease{.id = request.id, .holder = request.holder, .needs = request.needs, .since = situation.now};
  if (request.has_waited) lease.waited = situation.now - request.arrival;
  if (kind == HolderKind::starting) lease.deadline = situation.now + time_to_start;
  if (kind == HolderKind::container) lease.isolation = isolation_name(inventory.settings.isolation);
  lease.slots = mapped(inventory.slots_of(gpus), [](const Slot* slot) { return slot->name; });
  for (const std::size_t index : gpus) {
    const Gpu& gpu = inventory.gpus[index];
    lease.gpus.push_back(gpu.id);
    if (gpu.id.partition && !gpu.is_instance()) lease.partitions[gpu.id.card()] = partitions_of(inventory, gpu.id);
    if (kind != HolderKind::container && !gpu.is_instance()) continue;
    for (const DeviceNumber& node : gpu.work_nodes()) lease.nodes.push_back(node);
  }
  return {gpus, std::move(lease)};
}

Grant take_over(const Situation& situation, const LeaseRequest& request, const Lease& starting) {
  Grant granted = grant(situation, request, resolve(situation.inventory, request.needs.requests).gpus);
  for (const std::size_t gpu : granted.gpus) {
    if (situation.conditions[gpu].state != State::missing) continue;
    throw Error(
        fmt::format("{} is missing: {}", situation.inventory.describe({gpu}), situation.conditions[gpu].reason));
  }
  Lease& lease = granted.lease;
  lease.id = starting.id;
  lease.needs = starting.needs;
  lease.parent = starting.parent;
  lease.root = starting.root;
  lease.waited = starting.waited;
  lease.passed_over = starting.passed_over;
  granted.based_on = starting;
  return granted;
}

Grant join_job(const Situation& situation, const LeaseRequest& request, const Lease& job) {
  const Selection gpus =
      pick_within_job(situation.inventory, situation.conditions, situation.leases, job, request.needs);
  // A pre-test hook asks again for each test, and must not pile up leases.
  if (job.holder.processes == request.holder.processes && request.holder.kind == HolderKind::job) {
    return {gpus, job, false};
  }
  Grant granted = grant(situation, request, gpus);
  Lease& lease = granted.lease;
  if (!lease.needs.allocation) lease.needs.allocation = job.needs.allocation;
  lease.parent = job.id;
  lease.root = job.holder_id();
  granted.based_on = job;
  return granted;
}

/// Counts what a waiter reserves into `taken`, and returns whether that is anything.
bool reserve(const Situation& situation, const Needs& needs, Capacities& taken) {
  const Inventory& inventory = situation.inventory;
  Demand demand;
  try {
    demand = demand_of(inventory, needs);
  } catch (const Error&) {
    return false;  // the slots have changed, and it is about to find that out
  }
  const Capacities theirs = capacities_for(needs, taken, situation.conditions);
  // A probe needs a shared GPU to empty, so it reserves even one that still has holders.
  const Selection gpus = needs.for_probe ? demand.candidates(inventory) : partial_pick(inventory, theirs, demand);
  if (gpus.empty() || !only_holders_stand_in_the_way(inventory, theirs, demand)) return false;
  for (const std::size_t gpu : gpus) taken[gpu].holders += needs.for_probe ? taken[gpu].shares : 1;
  return true;
}

/// What the queue leaves for a request.
struct Turn {
  std::optional<Selection> gpus;
  std::vector<const Waiter*> reservers;  ///< none if too few GPUs are free in any case
};

Turn take_turn(const Situation& situation, const Needs& needs, const Demand& demand) {
  Capacities taken = leased_capacities(situation.inventory, situation.leases);
  const auto pick_ours = [&] {
    return pick(situation.inventory, capacities_for(needs, taken, situation.conditions), demand);
  };
  Turn turn{pick_ours()};
  std::vector<const Needs*> fruitless;  // a long queue has few different needs
  for (const Waiter& waiter : situation.earlier) {
    if (!turn.gpus) break;
    const auto is_the_same = [&](const Needs* other) { return *other == waiter.needs; };
    if (waiter.paused || std::ranges::any_of(fruitless, is_the_same)) continue;
    // Its lease is written before its place in the queue is given up.
    if (!waiter.id.empty() && std::ranges::count(situation.leases, waiter.id, &Lease::id) > 0) continue;
    if (reserve(situation, waiter.needs, taken)) {
      turn.reservers.push_back(&waiter);
      turn.gpus = pick_ours();
    } else {
      fruitless.push_back(&waiter.needs);
    }
  }
  return turn;
}

Watch what_to_watch(const Situation& situation, const LeaseRequest& request, const Selection& candidates,
                    const Turn& turn) {
  Watch watch{.time = request.deadline};
  const auto alike = std::find_if(situation.earlier.rbegin(), situation.earlier.rend(),
                                  [&](const Waiter& waiter) { return can_wait_behind(waiter, request); });
  if (alike != situation.earlier.rend()) {
    watch.waiters = {*alike};
    return watch;
  }
  watch.table = true;
  for (const Lease& lease : situation.leases) {
    const Selection held = held_gpus(situation.inventory, lease);
    if (std::ranges::find_first_of(held, candidates) != held.end()) watch.until_ended(lease);
  }
  for (const Waiter* waiter : turn.reservers) {
    if (waiter->watchable) watch.waiters.push_back(*waiter);
  }
  // A reservation also ends when any other card that its waiter needs fails, which sends no event.
  const auto ends_silently = [&](std::size_t gpu) { return situation.conditions[gpu].ends_silently; };
  if (!turn.reservers.empty() || std::ranges::any_of(candidates, ends_silently)) {
    watch.at(situation.now + polling_interval);
  }
  return watch;
}

Decision compete(const Situation& situation, const LeaseRequest& request) {
  const Inventory& inventory = situation.inventory;
  const Demand demand = demand_of(inventory, request.needs);
  const Turn turn = take_turn(situation, request.needs, demand);
  Selection candidates = demand.candidates(inventory);
  if (turn.gpus) {
    Grant granted = grant(situation, request, *turn.gpus);
    std::erase_if(candidates, [&](std::size_t gpu) {
      return situation.conditions[gpu].state == State::free || contains(granted.gpus, gpu);
    });
    if (!candidates.empty()) {
      granted.lease.passed_over = Overview(inventory, situation.conditions, situation.leases).obstacles(candidates);
    }
    return granted;
  }
  if (!pick(inventory, idle_capacities(inventory), demand)) {
    return Refuse{Exit::never,
                  fmt::format("'{}' can never be met: together they need more slots than there are. See: gpuslot list",
                              join(request.needs.requests, " "))};
  }
  const Obstacles obstacles{candidates, !turn.reservers.empty()};
  if (request.deadline && situation.now >= *request.deadline) return Refuse{Exit::timed_out, "", obstacles};
  return Wait{what_to_watch(situation, request, candidates, turn), obstacles};
}

}  // namespace

void Watch::until_ended(const Lease& lease) {
  holders.push_back(lease);
  if (lease.deadline) at(*lease.deadline);
}

Decision decide(const Situation& situation, const LeaseRequest& request) {
  if (request.needs.requests.size() > most_requests) {
    return Refuse{Exit::usage, fmt::format("more than the limit of {} requests", most_requests)};
  }
  try {
    if (const Lease* lease = starting_lease_of(situation.leases, request)) return take_over(situation, request, *lease);
    if (const Lease* job = job_of(situation.leases, request)) return join_job(situation, request, *job);
    return compete(situation, request);
  } catch (const Error& error) {
    return Refuse{error.code(), error.what()};
  }
}

bool competes_for_gpus(const Leases& leases, const LeaseRequest& request) {
  return starting_lease_of(leases, request) == nullptr && job_of(leases, request) == nullptr;
}

}  // namespace gpuslot
