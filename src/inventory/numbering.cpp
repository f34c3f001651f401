#include "inventory/numbering.hpp"

#include <algorithm>

namespace gpuslot {
namespace {

/// A whole card becomes partition 0 when it is split.
unsigned part(const Gpu& gpu) { return gpu.id.partition.value_or(0); }

bool same_uuid(const Gpu& now, const Gpu& before) { return !now.uuid.empty() && now.uuid == before.uuid; }

bool same_address(const Gpu& now, const Gpu& before) { return now.id.same_card(before.id); }

bool same_in_both(const Gpu& now, const Gpu& before) { return now.uuid == before.uuid && same_address(now, before); }

}  // namespace

Gpu as_missing(const Gpu& gpu) {
  return {.id = gpu.id,
          .vendor = gpu.vendor,
          .arch = gpu.arch,
          .uuid = gpu.uuid,
          .partition_uuid = gpu.partition_uuid,
          .model = gpu.model,
          .npu = gpu.npu,
          .number = gpu.number,
          .missing = true};
}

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
