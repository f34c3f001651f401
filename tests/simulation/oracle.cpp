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
    if (contains(lease.gpus, host.inventory.gpus[gpu].id)) gpus.push_back(gpu);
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

Spare spare_shares(const Host& host) {
  const Spare shares = all_shares(host);
  Spare spare = shares;
  std::set<std::pair<std::size_t, std::string_view>> holders;
  for (const Lease& lease : host.leases) {
    for (const std::size_t gpu : gpus_of(host, lease)) {
      if (!holders.emplace(gpu, lease.root.empty() ? lease.id : lease.root).second) continue;
      spare[gpu] -= lease.holder.kind == HolderKind::probe ? shares[gpu] : 1;
    }
  }
  return spare;
}

bool is_usable(State state, const Client& client) {
  const Needs& needs = client.request.needs;
  return state == State::free || (needs.for_probe && state == State::unhealthy);
}

State true_state(const Host& host, std::size_t gpu) {
  return std::max(host.faults[gpu], host.offline[gpu] ? State::offline : State::free);
}

/// How many GPUs or slots the client lacks.
std::size_t shortfall(const Host& host, const Client& client, const Spare& spare, const Spare& shares) {
  const auto is_available = [&](std::size_t gpu) {
    return is_usable(true_state(host, gpu), client) && spare[gpu] >= (client.request.needs.for_probe ? shares[gpu] : 1);
  };
  const Wanted& wanted = client.wanted;
  const auto slots = static_cast<std::size_t>(std::ranges::count_if(
      wanted.pool, [&](const Selection& slot) { return std::ranges::all_of(slot, is_available); }));
  return wanted.gpus.size() - static_cast<std::size_t>(std::ranges::count_if(wanted.gpus, is_available)) +
         (wanted.count - std::min<std::size_t>(wanted.count, slots));
}

/// Whether it is in the queue, able to act, and waits for holders rather than for a repair.
bool has_a_claim(const Host& host, const Client& client, const Spare& shares) {
  return client.ticket != 0 && !client.paused && client.request.deadline.value_or(Duration::max()) > host.now &&
         shortfall(host, client, shares, shares) == 0;
}

std::string describe(const Client& client) {
  return fmt::format("{} {} for '{}'", kind_name(client.request.holder.kind), client.request.id,
                     join(client.request.needs.requests, " "));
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

}  // namespace

std::string check_host(Host& host) {
  const Spare shares = all_shares(host);
  Spare spare = spare_shares(host);
  for (std::size_t gpu = 0; gpu < spare.size(); ++gpu) {
    if (spare[gpu] < 0) return fmt::format("promise 1: GPU {} has more holders than its slot allows", gpu);
  }
  // Each waiter is allowed to keep a share of every GPU that it could use. What is left belongs to the next.
  for (Client& client : host.clients) {
    const bool claims = has_a_claim(host, client, shares);
    if (!claims || host.lock_is_stuck || shortfall(host, client, spare, shares) > 0) {
      client.entitled_since.reset();
    } else if (!client.entitled_since) {
      client.entitled_since = host.now;
    } else if (host.now - *client.entitled_since > longest_delay) {
      return fmt::format("promise 8: a GPU stands idle beside {}", describe(client));
    }
    if (!claims) continue;
    for (const std::size_t gpu : client.wanted.gpus) spare[gpu] -= client.request.needs.for_probe ? shares[gpu] : 1;
    for (const Selection& slot : client.wanted.pool) {
      for (const std::size_t gpu : slot) spare[gpu] -= 1;
    }
  }
  return "";
}

std::string check_grant(const Host& host, const Client& client, const Lease& lease) {
  // What is inside a job, or takes a lease over, gets no GPU that its holder did not have. check_host sees to that.
  if (!lease.root.empty() || lease.id == client.request.starting_lease) return "";
  const Selection gpus = gpus_of(host, lease);
  if (!is_what_was_asked(client.wanted, gpus)) return fmt::format("promise 4: {} got other GPUs", describe(client));
  // The rest can be judged only if nothing has changed since the client looked.
  if (client.seen.changes != host.changes) return "";
  const Spare shares = all_shares(host);
  const Spare before = spare_shares(host);
  Spare after = before;
  for (const std::size_t gpu : gpus) {
    if (!is_usable(true_state(host, gpu), client)) return fmt::format("promise 4: {} got a bad GPU", describe(client));
    after[gpu] -= client.request.needs.for_probe ? shares[gpu] : 1;
  }
  for (const Client& other : host.clients) {
    if (&other == &client && client.ticket != 0) break;
    if (!has_a_claim(host, other, shares)) continue;
    const bool delays_probe =
        other.request.needs.for_probe && std::ranges::find_first_of(gpus, other.wanted.gpus) != gpus.end();
    if (delays_probe || shortfall(host, other, after, shares) > shortfall(host, other, before, shares)) {
      return fmt::format("promise 8: {} overtook {}", describe(client), describe(other));
    }
  }
  return "";
}

}  // namespace gpuslot::simulation
