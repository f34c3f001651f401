#include "policy/order.hpp"

#include <numeric>
#include <set>

#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Returns the positions of the waiters in the order of a fair queue: first the user who holds least, then the user who
/// was served longest ago. Only what a user asked for before a request counts against that request. Otherwise the
/// user's own later jobs, on other GPUs, could keep the request at the back for ever.
std::vector<std::size_t> fair_order(const Leases& leases, const LastServed& served,
                                    const std::vector<const Waiter*>& queue) {
  struct Line {
    const Waiter* first;
    std::size_t load;
    std::size_t length;
  };
  // A line has one user's waiters with the same needs. Each of them counts as if every one before it held a slot.
  std::vector<Line> lines;
  std::vector<std::pair<std::size_t, Duration>> ranks;
  for (const Waiter* waiter : queue) {
    const uid_t user = waiter->holder.uid;
    std::size_t load = slots_held(leases, user, waiter->arrival());
    const auto line = std::ranges::find_if(
        lines, [&](const Line& each) { return each.first->holder.uid == user && each.first->needs == waiter->needs; });
    if (line != lines.end() && !waiter->paused) {
      load = std::max(load + line->length, line->load + 1);
      line->load = load;
      ++line->length;
    } else if (!waiter->paused) {
      lines.push_back({waiter, load, 1});
    }
    const Served last = served.contains(user) ? served.at(user) : Served{};
    ranks.emplace_back(load, last.arrival > waiter->arrival() ? waiter->arrival() : last.time);
    const Needs& needs = waiter->needs;
    if ((user == 0 && needs.is_owed) || needs.is_urgent || needs.is_requeued) ranks.back() = {};
  }
  std::vector<std::size_t> order(queue.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t position) { return ranks[position]; });
  return order;
}

const Waiter* address_of(const Waiter& waiter) { return &waiter; }

}  // namespace

std::vector<const Waiter*> waiters_ahead(const Situation& situation, const LeaseRequest& request) {
  std::vector<const Waiter*> queue = mapped(situation.earlier, address_of);
  if (situation.inventory.settings.queue.order == QueueOrder::arrival) return queue;
  const Waiter own{
      .holder = {.uid = request.holder.uid}, .needs = request.needs, .since = request.arrival, .place = request.place};
  queue.push_back(&own);
  for (const Waiter& waiter : situation.later) queue.push_back(&waiter);
  std::vector<const Waiter*> ahead;
  for (const std::size_t position : fair_order(situation.leases, situation.served, queue)) {
    if (queue[position] == &own) break;
    ahead.push_back(queue[position]);
  }
  return ahead;
}

std::vector<Waiter> in_order(const Inventory& inventory, const Leases& leases, const LastServed& served,
                             const std::vector<Waiter>& queue) {
  if (inventory.settings.queue.order == QueueOrder::arrival) return queue;
  return mapped(fair_order(leases, served, mapped(queue, address_of)),
                [&](std::size_t position) { return queue[position]; });
}

std::size_t slots_held(const Leases& leases, uid_t user, Duration arrived_by) {
  std::set<std::pair<HolderKey, std::string_view>> held;
  for (const Lease& lease : leases) {
    if (lease.holder.uid != user || lease.holder.kind == HolderKind::probe || lease.arrival() > arrived_by) continue;
    for (const auto& slot : lease.held.slots) held.emplace(holder_key(lease, leases), slot);
  }
  return held.size();
}

}  // namespace gpuslot
