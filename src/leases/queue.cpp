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
  Decision decision = decide_now();
  if (!competes_for_gpus(contents.leases, request)) return decision;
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
    if (const auto& waiter = read(*entry); waiter && can_wait_behind(*waiter, request)) {
      earlier.push_back(*waiter);
      return decide_now();
    }
  }
  return decision;
}

Strings QueueAhead::ended() const {
  Strings files;
  for (const auto& [file, waiter] : read_) {
    if (!waiter) files.push_back(file);
  }
  return files;
}

}  // namespace gpuslot
