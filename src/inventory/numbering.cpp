// Recognises the cards from one `setup` to the next, so that a number, once given, stays with its card.

#include "inventory/compile.hpp"

namespace gpuslot {
namespace {

/// Returns the GPU's partition. A whole card counts as partition 0, which it becomes when it is split.
unsigned part(const Gpu& gpu) { return gpu.id.partition.value_or(0); }

bool same_uuid(const Gpu& now, const Gpu& before) { return !now.uuid.empty() && now.uuid == before.uuid; }

bool same_address(const Gpu& now, const Gpu& before) { return now.id.same_card(before.id); }

bool same_in_both(const Gpu& now, const Gpu& before) { return now.uuid == before.uuid && same_address(now, before); }

/// Fills in from `before` what a card does not report now. A card that is asleep or not yet ready reports less, and
/// must not drop out of its pools for that.
void recall(Gpu& now, const Gpu& before) {
  // Under vfio-pci a card reports no UUID, architecture or memory, and yet the configuration may name it by its UUID.
  if (now.vfio) {
    if (now.vendor != before.vendor) return;
    now.uuid = before.uuid;
    now.arch = before.arch;
    if (!before.id.partition) now.vram = before.vram;
    return;
  }
  const bool is_the_same =
      now.id == before.id && now.uuid == before.uuid && now.partition_uuid == before.partition_uuid;
  if (now.vram == 0 && is_the_same && !now.uuid.empty()) now.vram = before.vram;
  if (!now.missing || !now.id.same_card(before.id) || (!now.uuid.empty() && now.uuid != before.uuid)) return;
  now.id = before.id;
  now.arch = before.arch;
  now.uuid = before.uuid;
  now.partition_uuid = before.partition_uuid;
  if (before.vram != 0) now.vram = before.vram;
}

}  // namespace

std::vector<Gpu> recognise(std::vector<Gpu> found, const std::vector<Gpu>& remembered) {
  std::vector<bool> known(found.size());
  std::vector<bool> seen(remembered.size());
  for (const auto same : {same_in_both, same_uuid, same_address}) {
    for (std::size_t now = 0; now < found.size(); ++now) {
      for (std::size_t before = 0; before < remembered.size() && !known[now]; ++before) {
        if (seen[before] || part(found[now]) != part(remembered[before]) || !same(found[now], remembered[before])) {
          continue;
        }
        found[now].number = remembered[before].number;
        recall(found[now], remembered[before]);
        known[now] = true;
        seen[before] = true;
      }
    }
  }
  for (std::size_t before = 0; before < remembered.size(); ++before) {
    if (!seen[before]) found.push_back(as_missing(remembered[before]));
  }
  return found;
}

}  // namespace gpuslot
