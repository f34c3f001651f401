#include "tests/simulation/oracle.hpp"

#include <algorithm>
#include <set>

#include "sys/lists.hpp"

namespace gpuslot::simulation {
namespace {

/// The shares that are left of each GPU; negative if it has too many holders.
using Spare = std::vector<int>;

Selection gpus_of(const Host& host, const Lease& lease) {
  Selection gpus;
  for (std::size_t gpu = 0; gpu < host.inventory.gpus.size(); ++gpu) {
    if (contains(lease.held.gpus, host.inventory.gpus[gpu].id)) gpus.push_back(gpu);
  }
  return gpus;
}

Spare all_shares(const Host& host) {
  Spare shares(host.inventory.gpus.size());
  for (const Slot& slot : host.inventory.slots) {
    for (const std::size_t gpu : slot.gpus) shares[gpu] = static_cast<int>(slot.shares);
  }
  return shares;
}

/// Whether only an idle leftover has kept it for a while, and so it has to give way to a waiter.
bool is_lingering(const Host& host, const Lease& lease) {
  const auto body = host.bodies.find(lease.id);
  return body != host.bodies.end() && body->second.done_since && host.now - *body->second.done_since > longest_end;
}

/// With `at`, the leases whose time limits have ended by then are left out.
Spare spare_shares(const Host& host, bool counts_lingering = true, Duration at = Duration::min()) {
  const Spare shares = all_shares(host);
  Spare spare = shares;
  std::set<std::pair<std::size_t, std::string_view>> holders;
  for (const Lease& lease : host.leases) {
    if ((!counts_lingering && is_lingering(host, lease)) || lease.ends.value_or(Duration::max()) <= at) continue;
    for (const std::size_t gpu : gpus_of(host, lease)) {
      if (!holders.emplace(gpu, lease.nesting.root.empty() ? lease.id : lease.nesting.root).second) continue;
      spare[gpu] -= lease.holder.kind == HolderKind::probe ? shares[gpu] : 1;
    }
  }
  return spare;
}

bool is_usable(State state, const Client& client) {
  const Needs& needs = client.request.needs;
  return state == State::free || (needs.for_probe && state == State::unhealthy);
}

/// How many GPUs or slots the client lacks.
std::size_t shortfall(const Host& host, const Client& client, const Spare& spare, const Spare& shares) {
  const auto is_available = [&](std::size_t gpu) {
    return is_usable(host.state_of(gpu), client) && spare[gpu] >= (client.request.needs.for_probe ? shares[gpu] : 1);
  };
  const Wanted& wanted = client.wanted;
  const auto slots = static_cast<std::size_t>(std::ranges::count_if(
      wanted.pool, [&](const Selection& slot) { return std::ranges::all_of(slot, is_available); }));
  return wanted.gpus.size() - static_cast<std::size_t>(std::ranges::count_if(wanted.gpus, is_available)) +
         (wanted.count - std::min<std::size_t>(wanted.count, slots));
}

/// Whether it is in the queue, able to act, and waits for holders rather than for a repair.
bool has_a_claim(const Host& host, const Client& client, const Spare& shares) {
  return client.has_asked && !client.paused && !client.offer && !client.is_joining &&
         client.request.deadline.value_or(Duration::max()) > host.now && shortfall(host, client, shares, shares) == 0;
}

uid_t user_of(const Client& client) { return client.request.holder.uid; }

bool is_fair(const Host& host) { return host.inventory.settings.queue.order == QueueOrder::fair; }

/// Counts each slot once for each job.
std::size_t held_by(const Host& host, uid_t user, Duration asked_before = Duration::max()) {
  std::set<std::pair<std::string_view, const Slot*>> held;
  for (const Lease& lease : host.leases) {
    if (lease.holder.uid != user || lease.holder.kind == HolderKind::probe || lease.since - lease.waited > asked_before)
      continue;
    for (const Slot* slot : host.inventory.slots_of(gpus_of(host, lease)))
      held.emplace(lease.nesting.root.empty() ? lease.id : lease.nesting.root, slot);
  }
  return held.size();
}

/// The waiter of the same user that has had a claim for longest; it may be the client itself.
const Client* oldest_of_user(const Host& host, const Client& client, const Spare& shares) {
  const auto found = std::ranges::find_if(host.clients, [&](const Client& other) {
    return user_of(other) == user_of(client) && has_a_claim(host, other, shares);
  });
  return found == host.clients.end() ? &client : &*found;
}

/// Whether its user's limit has room for it, beside that user's oldest waiter.
bool is_within_limit(const Host& host, const Client& client, const Spare& shares) {
  const std::size_t limit = host.inventory.settings.queue.per_user;
  if (limit == 0 || client.request.needs.for_probe) return true;
  const Client* oldest = oldest_of_user(host, client, shares);
  return held_by(host, user_of(client)) + client.wanted.slots + (oldest == &client ? 0 : oldest->wanted.slots) <= limit;
}

/// Each waiter is allowed to keep a share of every GPU that it could use.
void set_aside(const Client& client, const Spare& shares, Spare& spare) {
  for (const std::size_t gpu : client.wanted.gpus) spare[gpu] -= client.request.needs.for_probe ? shares[gpu] : 1;
  for (const Selection& slot : client.wanted.pool) {
    for (const std::size_t gpu : slot) spare[gpu] -= 1;
  }
}

/// For a fair queue, in whatever order: sets aside for all that have to wait. Of the others, one must be served soon.
void set_aside_for_the_blocked(const Host& host, const Spare& shares, Spare& spare) {
  std::vector<const Client*> rest;
  for (const Client& client : host.clients) {
    if (has_a_claim(host, client, shares)) rest.push_back(&client);
  }
  const auto is_blocked = [&](const Client* client) {
    const bool blocked = shortfall(host, *client, spare, shares) > 0;
    if (blocked) set_aside(*client, shares, spare);
    return blocked;
  };
  while (std::erase_if(rest, is_blocked) > 0) continue;
}

std::string describe(const Client& client) {
  return fmt::format("{} {} for '{}'", kind_name(client.request.holder.kind), client.request.id,
                     join(client.request.needs.requests, " "));
}

/// Whether the holders' time limits would let `other` start at some time, and not before the client's own has ended.
bool fits_gap_before(const Host& host, const Client& client, const Lease& lease, const Client& other) {
  if (!host.inventory.settings.queue.backfill || !client.request.time_limit) return false;
  const Spare shares = all_shares(host);
  const auto could_start = [&](Duration at) {
    return shortfall(host, other, spare_shares(host, true, at), shares) == 0;
  };
  return !could_start(lease.since + *client.request.time_limit - Duration(1)) &&
         could_start(Duration::max() - Duration(1));
}

/// For a grant that has delayed another waiter.
std::string check_fairness(const Host& host, const Client& client, Client& other, const Spare& shares) {
  if (oldest_of_user(host, other, shares) != &other) return "";
  if (held_by(host, user_of(other)) < held_by(host, user_of(client), client.request.arrival)) {
    return fmt::format("fair: {} overtook {}, whose user holds less", describe(client), describe(other));
  }
  // Once what its user asked for earlier is done, each other user may go first once with a request that is newer than
  // that.
  const auto is_before_it = [&](const Client& each) {
    return user_of(each) == user_of(other) && each.request.arrival < other.request.arrival;
  };
  const bool is_due =
      held_by(host, user_of(other), other.request.arrival) == 0 && std::ranges::none_of(host.clients, is_before_it);
  const Duration last_served = host.served.contains(user_of(other)) ? host.served.at(user_of(other)).time : Duration(0);
  if (is_due && client.request.arrival > std::max(other.request.arrival, last_served) &&
      !other.overtaken_by.insert(user_of(client)).second) {
    return fmt::format("fair: {} starves", describe(other));
  }
  return "";
}

bool is_what_was_asked(const Wanted& wanted, const Selection& gpus) {
  std::size_t slots = 0;
  Selection expected = wanted.gpus;
  for (const Selection& slot : wanted.pool) {
    if (!contains(gpus, slot.front())) continue;
    ++slots;
    expected.insert(expected.end(), slot.begin(), slot.end());
  }
  std::ranges::sort(expected);
  return slots == wanted.count && expected == gpus;
}

std::string check_ends(Host& host) {
  for (auto& [id, body] : host.bodies) {
    const bool is_overdue = body.lease.ends && host.now >= *body.lease.ends;
    const bool has_work_inside =
        std::ranges::any_of(host.leases, [&, &job = id](const Lease& each) { return each.nesting.parent == job; });
    const bool is_done = !body.main && body.leftover != Body::Leftover::at_work && !has_work_inside;
    const bool may_linger = body.leftover == Body::Leftover::idle && body.fence_is_open && !is_overdue;
    // Its time to end starts afresh when it may linger no longer.
    const bool has_stopped_lingering = std::exchange(body.may_linger, may_linger) && !may_linger;
    const Duration longest = (is_overdue ? 2 : 1) * longest_end + (may_linger ? std::chrono::minutes(10) : Duration(0));
    if (host.service_is_down || !(is_done || is_overdue) || has_stopped_lingering) {
      body.done_since.reset();
    } else if (!body.done_since) {
      body.done_since = host.now;
    } else if (host.now - *body.done_since > longest) {
      return fmt::format("promise 2: lease {} is stuck", id);
    }
  }
  return "";
}

/// No waiter may be left for longer than this beside spare GPUs that it could have. `since` keeps the time of each.
std::string check_waiters(Host& host, Spare spare, std::optional<Duration> Client::*since, Duration longest) {
  const Spare shares = all_shares(host);
  if (is_fair(host)) set_aside_for_the_blocked(host, shares, spare);
  for (Client& client : host.clients) {
    const bool claims = has_a_claim(host, client, shares);
    if (!claims) client.overtaken_by.clear();
    if (!claims || host.service_is_down || shortfall(host, client, spare, shares) > 0 ||
        !is_within_limit(host, client, shares)) {
      (client.*since).reset();
    } else if (!(client.*since)) {
      client.*since = host.now;
    } else if (host.now - *(client.*since) > longest) {
      return fmt::format("promise 8: a GPU stands idle beside {}", describe(client));
    }
    // In the order of arrival, what is left belongs to the next.
    if (claims && !is_fair(host)) set_aside(client, shares, spare);
  }
  return "";
}

}  // namespace

bool is_open_to(const Slot& slot, const Client& client) {
  return slot.users.empty() || user_of(client) == 0 || contains(slot.uids, user_of(client));
}

std::string check_release(const Body& body) {
  if (body.can_reach_gpus())
    return fmt::format("promise 1: lease {} has ended, and can still reach its GPU", body.lease.id);
  const bool needs_verdict = body.lease.is_logged() && body.lease.nesting.parent.empty();
  return needs_verdict && !body.is_judged ? fmt::format("promise 4: lease {} has ended with no verdict", body.lease.id)
                                          : "";
}

std::string check_host(Host& host) {
  if (std::string broken = check_ends(host); !broken.empty()) return broken;
  const Spare spare = spare_shares(host);
  for (std::size_t gpu = 0; gpu < spare.size(); ++gpu) {
    if (spare[gpu] < 0) return fmt::format("promise 1: GPU {} has more holders than its slot allows", gpu);
  }
  if (std::string broken = check_waiters(host, spare, &Client::entitled_since, longest_delay); !broken.empty())
    return broken;
  return check_waiters(host, spare_shares(host, false), &Client::entitled_to_lingering_since,
                       longest_delay + longest_end);
}

std::string check_grant(Host& host, const Client& client, const Lease& lease, bool is_fresh) {
  // What is inside a job, or takes a lease over, gets no GPU that its holder did not have. check_host sees to that.
  if (!lease.nesting.root.empty() || client.is_joining) return "";
  const Selection gpus = gpus_of(host, lease);
  if (!is_what_was_asked(client.wanted, gpus)) return fmt::format("promise 4: {} got other GPUs", describe(client));
  for (const Slot* slot : host.inventory.slots_of(gpus)) {
    if (!is_open_to(*slot, client)) return fmt::format("users: {} got a slot of others", describe(client));
  }
  const std::size_t limit = host.inventory.settings.queue.per_user;
  if (limit != 0 && user_of(client) != 0 && held_by(host, user_of(client)) + client.wanted.slots > limit) {
    return fmt::format("per_user: {} takes its user past the limit", describe(client));
  }
  for (Client& other : host.clients) {
    if (is_fair(host)) other.entitled_since = other.entitled_to_lingering_since = std::nullopt;  // one has been served
  }
  if (!is_fresh) return "";
  const Spare shares = all_shares(host);
  const Spare before = spare_shares(host);
  Spare after = before;
  for (const std::size_t gpu : gpus) {
    if (!is_usable(host.state_of(gpu), client)) return fmt::format("promise 4: {} got a bad GPU", describe(client));
    after[gpu] -= client.request.needs.for_probe ? shares[gpu] : 1;
  }
  const Client* oldest = oldest_of_user(host, client, shares);
  const auto is_delayed = [&](const Client& other) {
    if (&other == &client || !has_a_claim(host, other, shares) || !is_within_limit(host, other, shares)) return false;
    return (other.request.needs.for_probe && overlap(gpus, other.wanted.gpus)) ||
           shortfall(host, other, after, shares) > shortfall(host, other, before, shares);
  };
  // The first whom it takes a GPU from had reserved that. Those behind could not have had it before that one.
  const auto has_gap_for_it = [&](const Client& other) {
    return is_delayed(other) && fits_gap_before(host, client, lease, other);
  };
  const auto first_delayed = std::ranges::find_if(host.clients, is_delayed);
  const bool is_in_gap = is_fair(host) ? std::ranges::any_of(host.clients, has_gap_for_it)
                                       : first_delayed != host.clients.end() && has_gap_for_it(*first_delayed);
  bool is_earlier = true;
  for (Client& other : host.clients) {
    is_earlier = is_earlier && &other != &client;
    if (&other == &client || !has_a_claim(host, other, shares)) continue;
    if (is_earlier && &other == oldest && !is_within_limit(host, client, shares)) {
      return fmt::format("per_user: {} starves {}", describe(client), describe(other));
    }
    if (is_in_gap || !is_delayed(other)) continue;
    if (!is_fair(host) && is_earlier)
      return fmt::format("promise 8: {} overtook {}", describe(client), describe(other));
    if (std::string broken = is_fair(host) ? check_fairness(host, client, other, shares) : ""; !broken.empty())
      return broken;
  }
  return "";
}

}  // namespace gpuslot::simulation
