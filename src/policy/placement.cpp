#include <algorithm>
#include <map>
#include <tuple>

#include "policy/picker.hpp"

namespace gpuslot {
namespace {

using Slots = std::vector<std::size_t>;

/// The slots of one card, one hive or one NUMA node.
struct Group {
  int size = 0;
  int idle = 0;

  [[nodiscard]] bool whole() const { return size > 1 && idle == size; }
};

struct SlotGroups {
  const Group* card;
  const Group* hive;  ///< a card outside any hive counts as a hive by itself
  const Group* numa;
  unsigned holders;
  Duration last_failure;
};

/// How a choice of slots lies across groups of one kind.
struct Spread {
  int groups = 0;
  int broken = 0;  ///< the groups that were wholly idle, and would be taken only in part
  int left = 0;    ///< the idle slots that the groups would still have
};

class Layout {
 public:
  Layout(const Inventory& inventory, const Capacities& capacities) {
    for (const Slot& slot : inventory.slots) {
      const Gpu& first = inventory.gpus[slot.gpus.front()];
      const GpuId card = first.id.card();
      unsigned holders = 0;
      bool idle = true;
      Duration last_failure{};
      for (const std::size_t gpu : slot.gpus) {
        holders = std::max(holders, capacities[gpu].holders);
        last_failure = std::max(last_failure, capacities[gpu].last_failure);
        idle = idle && capacities[gpu].usable && holders == 0;
      }
      const auto join = [&](Group& group) {
        group.size += 1;
        group.idle += idle ? 1 : 0;
        return &group;
      };
      groups_.push_back({join(cards_[card]), join(hives_[{first.hive, first.hive == 0 ? card : GpuId{}}]),
                         join(numas_[first.numa_node]), holders, last_failure});
    }
  }

  [[nodiscard]] const SlotGroups& operator[](std::size_t slot) const { return groups_[slot]; }

  [[nodiscard]] auto cost(Slots slots) const {
    unsigned holders = 0;
    Duration failures{};
    for (const std::size_t slot : slots) {
      holders += groups_[slot].holders;
      failures += groups_[slot].last_failure;
    }
    const Spread cards = spread(slots, &SlotGroups::card);
    const Spread hives = spread(slots, &SlotGroups::hive);
    const int numas = spread(slots, &SlotGroups::numa).groups;
    std::ranges::sort(slots);
    return std::tuple(holders, hives.groups, numas, hives.broken, cards.broken, cards.groups, hives.left, cards.left,
                      failures, std::move(slots));
  }

 private:
  [[nodiscard]] Spread spread(const Slots& slots, const Group* SlotGroups::*kind) const {
    std::map<const Group*, int> taken;
    for (const std::size_t slot : slots) ++taken[groups_[slot].*kind];
    Spread spread;
    for (const auto& [group, count] : taken) {
      spread.groups += 1;
      spread.broken += group->whole() && count < group->size ? 1 : 0;
      spread.left += std::max(group->idle - count, 0);
    }
    return spread;
  }

  std::map<GpuId, Group> cards_;
  std::map<std::pair<std::uint64_t, GpuId>, Group> hives_;
  std::map<std::optional<unsigned>, Group> numas_;
  std::vector<SlotGroups> groups_;
};

}  // namespace

// Trying every subset is out of the question with 63 partitions. Instead each card, hive and NUMA node, and the host as
// a whole, puts forward two choices: one that takes its scraps first, and one that takes its largest free pieces first.
// The choice with the lowest cost wins.
Slots best_slots(const Inventory& inventory, const Capacities& capacities, const Slots& free, unsigned count) {
  const Layout layout(inventory, capacities);
  std::map<std::pair<const Group*, const Group*>, Slots> areas;
  for (const std::size_t slot : free) {
    const SlotGroups& groups = layout[slot];
    for (const Group* group : {groups.card, groups.hive, groups.numa, static_cast<const Group*>(nullptr)}) {
      areas[{group, nullptr}].push_back(slot);
    }
    areas[{groups.hive, groups.numa}].push_back(slot);
  }
  const auto scraps_first = [&](std::size_t slot) {
    const SlotGroups& at = layout[slot];
    return std::array<long, 6>{at.holders,    at.hive->whole() ? 1 : 0, at.hive->idle, at.card->whole() ? 1 : 0,
                               at.card->idle, at.last_failure.count()};
  };
  const auto largest_first = [&](std::size_t slot) {
    const SlotGroups& at = layout[slot];
    return std::array<long, 5>{at.holders, -at.hive->idle, -at.numa->idle, -at.card->idle, at.last_failure.count()};
  };
  std::optional<decltype(layout.cost({}))> best;
  const auto consider = [&](Slots slots, const auto& order) {
    std::ranges::stable_sort(slots, {}, order);
    slots.resize(count);
    if (auto cost = layout.cost(std::move(slots)); !best || cost < *best) best = std::move(cost);
  };
  for (const auto& [area, slots] : areas) {
    if (slots.size() < count) continue;
    consider(slots, scraps_first);
    consider(slots, largest_first);
  }
  return best ? std::get<Slots>(*best) : Slots{};
}

}  // namespace gpuslot
