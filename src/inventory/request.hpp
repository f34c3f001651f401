// What follows `--gpu` or `--device vendor.com/gpu=`.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// "any", "npu", "integrated", "vfio", a vendor, an architecture or a configured pool, with an optional count: "any-2".
struct PoolName {
  std::string family;
  unsigned count = 1;

  static std::optional<PoolName> parse(std::string_view text, const Strings& configured = {});
};

/// Whether a slot may not have this name, because it is a request of another kind.
bool is_reserved_name(std::string_view name);

struct Pool {
  std::vector<std::size_t> slots;  ///< positions in Inventory::slots
  unsigned count = 0;
};

/// Several requests as one, to be met whole or not at all.
struct Demand {
  Selection gpus;           ///< exactly these
  std::vector<Pool> pools;  ///< and so many slots from each; the smallest comes first
  std::uint64_t vram = 0;   ///< unless 0, it is for so much memory of just one of those GPUs

  /// Whether it gets every one of its candidates.
  [[nodiscard]] bool is_certain() const;
  /// How many slots it would hold.
  [[nodiscard]] std::size_t size(const Inventory& inventory) const;
  /// Every GPU that it could end up with, in slot order.
  [[nodiscard]] Selection candidates(const Inventory& inventory) const;
};

/// Throws Exit::never for a request that names nothing on this host, or more slots than there are.
Demand resolve(const Inventory& inventory, const Strings& requests, std::uint64_t min_vram = 0, unsigned uid = 0);

/// Inside a job, `any` or a vendor's name can lead to a GPU that it otherwise passes over. This includes those.
Demand resolve_widely(const Inventory& inventory, const Strings& requests);

/// Whether it has this much video memory, give or take what its firmware keeps: a 16 GiB card reports 16,368 MiB.
inline bool has_vram(const Gpu& gpu, std::uint64_t bytes) { return gpu.vram >= bytes - bytes / 50; }

/// Leaves the slots of the best kind among these: an integrated GPU counts only where there is no other.
void keep_preferred(const Inventory& inventory, std::vector<std::size_t>& slots);

/// The GPUs that a scheduler is given: no NPU, none for virtual machines, and an integrated GPU only if `any` or a
/// configured pool has it.
Selection gpus_for_schedulers(const Inventory& inventory);

/// The GPUs of slots that an operator names. Throws Exit::usage for a request such as `any`.
Selection named_gpus(const Inventory& inventory, const Strings& names);

/// The requests that this inventory can meet, and that the CDI spec offers for it.
Strings offered_requests(const Inventory& inventory);

/// Requests that name exactly these GPUs.
Strings requests_for(const Inventory& inventory, const Selection& selection);

}  // namespace gpuslot
