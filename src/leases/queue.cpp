#include "leases/queue.hpp"

#include <algorithm>

#include "sys/clock.hpp"

namespace gpuslot {

void QueuePlace::join(Waiter& waiter, bool first) {
  table_.enqueue(waiter, first);
  heads_the_line_ = first;
  entry_ = waiter.entry;
}

bool QueuePlace::leave() {
  const auto entry = std::exchange(entry_, {});
  heads_the_line_ = false;
  return entry && table_.remove(*entry);
}

QueueEntries QueuePlace::list_ahead(const TableContents& contents) {
  const auto drop_later = [&](QueueEntries& entries) {
    if (entry_) entries.erase(std::ranges::lower_bound(entries, *entry_), entries.end());
  };
  QueueEntries ahead =
      heads_the_line_ ? QueueEntries{} : table_.list_ordinary_line(entry_ ? entry_->ticket : UINT64_MAX);
  drop_later(ahead);
  heads_the_line_ = entry_ && ahead.empty();
  ahead.insert(ahead.begin(), contents.front.begin(), contents.front.end());
  drop_later(ahead);
  return ahead;
}

const std::optional<Waiter>& QueueAhead::read(const QueueEntry& entry) {
  const auto [known, is_new] = read_.try_emplace(entry);
  if (is_new) known->second = table_.read_waiter(entry);
  return known->second;
}

Decision QueueAhead::decide(const Inventory& inventory, const Conditions& conditions, const TableContents& contents,
                            const LeaseRequest& request) {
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
  // A request that is about to join the queue looks again before it sleeps.
  if (!competes || (std::holds_alternative<Wait>(decision) && !request.has_waited && !explains_)) return decision;
  const QueueEntries ahead = own_.list_ahead(contents);
  const auto end = ahead.end();
  auto next = ahead.begin();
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
  const std::optional<QueueEntry>& own = own_.entry();
  for (const QueueEntry& entry : table_.list_queue(contents)) {
    if (entry == own) continue;
    if (const auto& waiter = read(entry)) (own && entry > *own ? queue.later : queue.earlier).push_back(*waiter);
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

QueueEntries QueueAhead::ended() const {
  QueueEntries entries;
  for (const auto& [entry, waiter] : read_) {
    if (!waiter) entries.push_back(entry);
  }
  return entries;
}

}  // namespace gpuslot
