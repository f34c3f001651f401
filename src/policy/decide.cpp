#include "policy/decide.hpp"

#include <algorithm>

#include "policy/overview.hpp"
#include "policy/own_work.hpp"
#include "policy/subset.hpp"
#include "policy/time_limits.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// How long a `starting` lease lasts. The lease cannot just end with its engine, which may be a service that outlives a
/// failed start.
constexpr Duration time_to_start = std::chrono::seconds(30);
/// A probe of a sound card is over within this time.
constexpr Duration brief_probe = std::chrono::seconds(5);
constexpr std::size_t most_requests = 1024;

const Lease* starting_lease_of(const Leases& leases, const LeaseRequest& request) {
  const auto found = std::ranges::find_if(leases, [&](const Lease& lease) {
    return lease.holder.kind == HolderKind::starting && lease.id == request.id &&
           request.holder.kind == HolderKind::container && lease.holder.uid == request.holder.uid &&
           mapped(lease.held.gpus, std::mem_fn(&GpuId::str)) == request.needs.requests;
  });
  return found == leases.end() ? nullptr : &*found;
}

const Lease* job_of(const Leases& leases, const LeaseRequest& request) {
  const auto found = std::ranges::find(leases, request.job, &Lease::id);
  return request.job.empty() || request.job_is_drained || found == leases.end() ? nullptr : &*found;
}

void shorten(Lease& lease, std::optional<Duration> end) { lease.ends = shorter_of(lease.ends, end); }

Grant grant(const Situation& situation, const LeaseRequest& request, const Selection& gpus) {
  const Inventory& inventory = situation.inventory;
  const HolderKind kind = request.holder.kind;
  Lease lease{.id = request.id,
              .holder = request.holder,
              .needs = request.needs,
              .isolation = kind == HolderKind::container ? inventory.settings.isolation : Isolation::none,
              .since = situation.now,
              .idle_limit = request.idle_limit,
              .selectors = request.selectors,
              .fault_code = request.fault_code,
              .standby = request.standby};
  lease.held = holding_of(inventory, gpus, kind == HolderKind::container);
  lease.may_requeue = request.may_requeue && request.requeues < most_requeues;
  lease.requeues = request.requeues;
  if (request.has_waited) lease.waited = situation.now - request.arrival;
  if (kind == HolderKind::starting) lease.deadline = situation.now + time_to_start;
  lease.is_detached = request.is_detached;
  lease.place = request.place;
  lease.is_limit_changed = request.is_limit_changed;
  if (const auto limit = limit_for(inventory, request, gpus)) lease.ends = situation.now + *limit;
  for (const std::size_t gpu : gpus) {
    // A container that was made before the card was bound to vfio-pci can still name the card.
    if (inventory.gpus[gpu].vfio && (kind == HolderKind::container || kind == HolderKind::starting)) {
      throw Error(
          inventory.describe({gpu}) + " is bound to vfio-pci, so only a virtual machine can have it. See: gpuslot list",
          Exit::never);
    }
  }
  return {gpus, std::move(lease)};
}

Grant take_over(const Situation& situation, const LeaseRequest& request, const Lease& starting) {
  Grant granted = grant(situation, request, resolve(situation.inventory, request.needs.requests).gpus);
  for (const std::size_t gpu : granted.gpus) {
    if (situation.conditions[gpu].state != State::missing) continue;
    throw Error(fmt::format("{} is missing: {}. See: gpuslot status", situation.inventory.describe({gpu}),
                            situation.conditions[gpu].reason));
  }
  Lease& lease = granted.lease;
  lease.needs = starting.needs;
  lease.nesting = starting.nesting;
  lease.waited = starting.waited;
  lease.passed_over = starting.passed_over;
  lease.selectors = starting.selectors;
  if (!lease.holder.processes.supervisor) lease.holder.processes.supervisor = starting.holder.processes.supervisor;
  lease.place = starting.place;
  lease.gap = starting.gap;
  lease.share = starting.share;
  if (starting.is_limit_changed) lease.ends.reset();
  shorten(lease, starting.ends);
  return granted;
}

bool is_the_job(const Lease& job, const LeaseRequest& request) {
  return job.is_acquired() && job.holder.processes.main == request.holder.processes.main &&
         request.holder.kind == HolderKind::job;
}

/// Decides for a request that wants GPUs of its own inside a job, and finds too few. Such requests are served in order
/// of arrival, and do not queue with the host's waiters.
Decision wait_within_job(const Situation& situation, const LeaseRequest& request, const Lease& job) {
  const Obstacles obstacles{.also = fmt::format("the GPUs of {} are in use inside it", job.describe())};
  if (request.deadline && situation.now >= *request.deadline) return Refuse{Exit::timed_out, "", obstacles};
  Wait wait{.obstacles = obstacles, .needs_polling = true, .until = request.deadline};
  for (const Waiter& waiter : situation.earlier) {
    if (!waiter.paused && waiter.needs.exclusive_in == job.id) wait.reservers.push_back(waiter.id);
  }
  return wait;
}

/// Returns the GPUs that earlier waiters inside the job would take. A waiter that still has to wait reserves every GPU
/// that it could take.
Selection reserved_within_job(const Situation& situation, const Lease& job) {
  const Inventory& inventory = situation.inventory;
  Selection reserved;
  for (const Waiter& waiter : situation.earlier) {
    if (waiter.paused || waiter.needs.exclusive_in != job.id) continue;
    try {
      const auto gpus = pick_within_job(inventory, situation.conditions, situation.leases, job, waiter.needs, reserved);
      const Selection claimed = gpus ? *gpus : resolve_widely(inventory, waiter.needs.requests).candidates(inventory);
      for (const std::size_t gpu : claimed) add_once(reserved, gpu);
    } catch (const Error&) {
      continue;  // that waiter is refused with this error when its own turn comes
    }
  }
  return reserved;
}

Decision join_job(const Situation& situation, const LeaseRequest& request, const Lease& job) {
  if (job.share && request.needs.vram > job.needs.vram) {
    throw Error(fmt::format("--vram {} can never be met inside {}, whose share is {}", format_size(request.needs.vram),
                            job.describe(), format_size(job.needs.vram)),
                "start that job with the memory that this needs", Exit::never);
  }
  std::optional<Selection> reserved;
  if (request.exclusive && !is_the_job(job, request)) reserved = reserved_within_job(situation, job);
  const auto picked =
      pick_within_job(situation.inventory, situation.conditions, situation.leases, job, request.needs, reserved);
  if (!picked) return wait_within_job(situation, request, job);
  const Selection& gpus = *picked;
  // A pre-test hook asks again for each test, and must not pile up leases.
  if (is_the_job(job, request)) return Grant{gpus, job, false};
  Grant granted = grant(situation, request, gpus);
  Lease& lease = granted.lease;
  if (!lease.needs.allocation) lease.needs.allocation = job.needs.allocation;
  if (!lease.selectors) lease.selectors = job.selectors;
  lease.nesting = nesting_in(job);
  lease.needs.vram = job.needs.vram;
  if (job.share) lease.share = {.room = job.share->room, .is_unreadable = job.share->is_unreadable};
  if (request.time_limit) lease.own_end = lease.ends;
  if (job.is_limit_changed && !job.standby && !request.time_limit) lease.ends.reset();
  shorten(lease, job.ends);
  return granted;
}

/// Returns the GPUs for a scheduler's job that joins other jobs which the scheduler has put on the same GPUs, or
/// nullopt if there are none to join. The job does not queue behind waiters that want those GPUs to empty.
std::optional<Selection> join_cotenants(const Situation& situation, const LeaseRequest& request, const Demand& demand) {
  if (!request.needs.allocation || request.needs.allocation->sharing_job.empty()) return std::nullopt;
  Leases others = situation.leases;
  Selection shared;
  std::erase_if(others, [&](const Lease& lease) {
    if (!are_cotenants(lease.needs, request.needs)) return false;
    for (const std::size_t gpu : held_gpus(situation.inventory, lease)) add_once(shared, gpu);
    return true;
  });
  const Capacities capacities =
      capacities_for(request.needs, leased_capacities(situation.inventory, others), situation.conditions);
  const auto gpus = pick(situation.inventory, capacities, demand);
  return gpus && overlap(*gpus, shared) ? gpus : std::nullopt;
}

/// Returns the request's deadline, extended while an idle candidate is being probed. Nobody has asked for that probe,
/// so it must not be the reason why a request with a short wait is refused.
std::optional<Duration> deadline_past_probes(const Situation& situation, const LeaseRequest& request,
                                             const Selection& candidates) {
  if (!request.deadline || request.needs.for_probe) return request.deadline;
  Duration deadline = *request.deadline;
  for (const Lease& lease : situation.leases) {
    if (lease.holder.kind == HolderKind::probe && lease.holder.uid == 0 && !lease.is_verdict() &&
        overlap(held_gpus(situation.inventory, lease), candidates))
      deadline = std::max(deadline, std::min(lease.since, *request.deadline) + brief_probe);
  }
  return deadline;
}

Capacities capacities_now(const Situation& situation, const LeaseRequest& request) {
  return capacities_for(request.needs, leased_capacities(situation.inventory, situation.leases), situation.conditions);
}

Grant grant_in_turn(const Situation& situation, const LeaseRequest& request, const Selection& gpus) {
  Grant granted = grant(situation, request, gpus);
  if (request.needs.vram == 0) return granted;
  granted.lease.share = {.room = capacities_now(situation, request)[gpus.at(0)].sharing.room,
                         .is_unreadable = situation.conditions[gpus[0]].hides_memory};
  return granted;
}

void require_room_for_share(const Situation& situation, const LeaseRequest& request, const Selection& candidates) {
  if (request.needs.vram == 0) return;
  const Capacities capacities = capacities_now(situation, request);
  std::uint64_t most = 0;
  for (const std::size_t gpu : candidates) most = std::max(most, capacities[gpu].sharing.room);
  if (most >= request.needs.vram) return;
  throw Error(fmt::format("--vram {} can never be met: no GPU has more than {} free when it is idle",
                          format_size(request.needs.vram), format_size(most)),
              "ask for less, or for a whole GPU with --min-vram", Exit::never);
}

Decision compete(const Situation& situation, const LeaseRequest& request) {
  const Inventory& inventory = situation.inventory;
  const Demand demand = demand_of(inventory, request.needs, request.holder.uid);
  const unsigned limit = inventory.settings.queue.per_user;
  if (limit != 0 && !request.needs.for_probe && demand.size(inventory) > limit) {
    return Refuse{Exit::never,
                  fmt::format("'{}' can never be met: it takes {} slots, and queue.per_user allows one user {}",
                              join(request.needs.requests, " "), demand.size(inventory), limit)};
  }
  if (const auto gpus = join_cotenants(situation, request, demand)) return grant_in_turn(situation, request, *gpus);
  require_room_for_own_work(inventory, situation.leases, request);
  const Turn turn = take_turn(situation, waiters_ahead(situation, request), request, demand);
  Selection candidates = demand.candidates(inventory);
  if (turn.gpus) {
    Grant granted = grant_in_turn(situation, request, *turn.gpus);
    granted.lease.gap = turn.gap;
    std::erase_if(candidates, [&](std::size_t gpu) {
      return situation.conditions[gpu].state == State::free || contains(granted.gpus, gpu);
    });
    if (!candidates.empty()) {
      granted.lease.passed_over = Overview(inventory, situation.conditions, situation.leases).obstacles(candidates);
    }
    return granted;
  }
  require_room_for_share(situation, request, candidates);
  if (!pick(inventory, idle_capacities(inventory), demand)) {
    return Refuse{Exit::never,
                  fmt::format("'{}' can never be met: together they need more slots than there are. See: gpuslot list",
                              join(request.needs.requests, " "))};
  }
  Obstacles obstacles{.candidates = candidates, .reserved = !turn.reservers.empty(), .over_limit = turn.over_limit};
  if (turn.over_limit)
    obstacles.also = fmt::format("queue.per_user allows one user {} at a time",
                                 limit == 1 ? "1 slot" : fmt::format("{} slots", limit));
  if (obstacles.reserved) {
    obstacles.also =
        fmt::format("{} is reserved for {}", inventory.describe(turn.reserved), turn.reservers.back()->describe());
    obstacles.reserved_by = turn.reservers.back()->holder.uid;
  }
  std::optional<Duration> until = request.deadline;
  if (until && situation.now >= *until) until = deadline_past_probes(situation, request, candidates);
  if (until && situation.now >= *until) return Refuse{Exit::timed_out, "", obstacles};
  // A reservation also ends when its waiter is stopped, or when another card that the waiter needs fails. Neither sends
  // an event, so the request has to poll. The same holds where an older waiter keeps a part of the user's limit.
  const auto ends_silently = [&](std::size_t gpu) { return situation.conditions[gpu].ends_silently; };
  Wait wait{obstacles, mapped(turn.reservers, std::mem_fn(&Waiter::id)), false, until, turn.longest_gap};
  wait.needs_polling = obstacles.reserved || turn.over_limit || std::ranges::any_of(candidates, ends_silently);
  if (turn.over_limit && turn.keeps_the_limit != nullptr) wait.reservers.push_back(turn.keeps_the_limit->id);
  return wait;
}

}  // namespace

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

bool can_wait_behind(const Inventory& inventory, const Waiter& waiter, const LeaseRequest& request) {
  return !waiter.paused && waiter.needs == request.needs && !request.job_is_drained &&
         are_treated_alike(inventory, waiter.holder.uid, request.holder.uid);
}

bool takes_over_a_lease(const Leases& leases, const LeaseRequest& request) {
  return starting_lease_of(leases, request) != nullptr;
}

bool competes_for_gpus(const Leases& leases, const LeaseRequest& request) {
  return !takes_over_a_lease(leases, request) && job_of(leases, request) == nullptr;
}

}  // namespace gpuslot
