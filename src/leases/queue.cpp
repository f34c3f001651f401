#include "leases/queue.hpp"

#include <algorithm>

#include "sys/clock.hpp"

namespace gpuslot {

const std::optional<Waiter>& QueueAhead::read(const QueueEntry& entry) {
  const auto [known, is_new] = read_.try_emplace(entry.file);
  if (is_new) known->second = table_.read_waiter(entry);
  return known->second;
}

Decision QueueAhead::decide(const Inventory& inventory, const Conditions& conditions, const TableContents& contents,
                            const LeaseRequest& request) {
  const auto end = own_ ? std::ranges::lower_bound(contents.queue, *own_) : contents.queue.end();
  auto next = contents.queue.begin();
  std::vector<Waiter> earlier;
  const auto decide_now = [&] {
    return gpuslot::decide({inventory, conditions, contents.leases, earlier, uptime()}, request);
  };
  const bool competes = competes_for_gpus(contents.leases, request);
  if (competes ? inventory.settings.queue.order == QueueOrder::fair : request.exclusive) {
    const Queue queue = read_all(contents);
    return gpuslot::decide(
        {inventory, conditions, contents.leases, queue.earlier, uptime(), queue.later, contents.served}, request);
  }
  Decision decision = decide_now();
  if (!competes) return decision;
  while (std::holds_alternative<Grant>(decision) && next != end) {
    for (const std::size_t enough = 4 * earlier.size() + 1; next != end && earlier.size() < enough; ++next) {
      if (const auto& waiter = read(*next)) earlier.push_back(*waiter);
    }
    decision = decide_now();
  }
  if (!std::holds_alternative<Wait>(decision)) return decision;
  // Of the rest, only the nearest with the same needs bears on what to watch.
  for (auto entry = end; entry != next;) {
    if (!may_ask_for(*--entry, request.needs.requests)) continue;
    if (const auto& waiter = read(*entry); waiter && can_wait_behind(inventory, *waiter, request)) {
      earlier.push_back(*waiter);
      return decide_now();
    }
  }
  return decision;
}

QueueAhead::Queue QueueAhead::read_all(const TableContents& contents) {
  Queue queue;
  for (const QueueEntry& entry : contents.queue) {
    if (entry == own_) continue;
    if (const auto& waiter = read(entry)) (own_ && entry > *own_ ? queue.later : queue.earlier).push_back(*waiter);
  }
  return queue;
}

std::size_t QueueAhead::place(const Inventory& inventory, const TableContents& contents, const LeaseRequest& request) {
  const Queue queue = read_all(contents);
  const auto ahead =
      waiters_ahead({inventory, {}, contents.leases, queue.earlier, uptime(), queue.later, contents.served}, request);
  return 1 + static_cast<std::size_t>(std::ranges::count_if(ahead, [&](const Waiter* waiter) {
           return waiter->needs.exclusive_in == request.needs.exclusive_in;
         }));
}

Strings QueueAhead::ended() const {
  Strings files;
  for (const auto& [file, waiter] : read_) {
    if (!waiter) files.push_back(file);
  }
  return files;
}

}  // namespace gpuslot
