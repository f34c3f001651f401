// Requests, which are the names that follow `--gpu` or `--device vendor.com/gpu=`.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// A request for slots from a pool: "any", "npu", "integrated", "vfio", a vendor, an architecture or a configured pool.
/// A count may follow, as in "any-2".
struct PoolName {
  std::string family;
  unsigned count = 1;

  static std::optional<PoolName> parse(std::string_view text, const Strings& configured = {});
};

/// Returns whether a slot may not have this name, because the name is already a request of another kind.
bool is_reserved_name(std::string_view name);

struct Pool {
  std::vector<std::size_t> slots;  ///< positions in Inventory::slots
  unsigned count = 0;
};

/// Several requests as one, to be met whole or not at all.
struct Demand {
  Selection gpus;           ///< the GPUs that are asked for by name
  std::vector<Pool> pools;  ///< the pools to take `count` slots from as well, the smallest pool first
  std::uint64_t vram = 0;   ///< unless 0, the demand is for this many bytes of just one candidate's memory

  /// Returns whether the demand leaves no choice, and so gets every one of its candidates.
  [[nodiscard]] bool is_certain() const;
  /// Returns how many slots the demand would hold.
  [[nodiscard]] std::size_t size(const Inventory& inventory) const;
  /// Returns every GPU that the demand could end up with, in slot order.
  [[nodiscard]] Selection candidates(const Inventory& inventory) const;
};

/// Turns requests into one demand. Throws Exit::never for a request that names nothing on this host, or more slots than
/// there are.
Demand resolve(const Inventory& inventory, const Strings& requests, std::uint64_t min_vram = 0, unsigned uid = 0);

/// Resolves as resolve() does, but includes the GPUs that `any` or a vendor's name normally passes over. Inside a job,
/// those requests can lead to such a GPU.
Demand resolve_widely(const Inventory& inventory, const Strings& requests);

/// Returns whether the GPU has this much video memory, allowing for what its firmware keeps: a 16 GiB card reports
/// 16,368 MiB.
inline bool has_vram(const Gpu& gpu, std::uint64_t bytes) { return gpu.vram >= bytes - bytes / 50; }

/// Keeps only the slots of the best GpuKind in `slots`, so that an integrated GPU counts only where there is no other.
void keep_preferred(const Inventory& inventory, std::vector<std::size_t>& slots);

/// Returns the GPUs that a scheduler is given: no NPU, no GPU for virtual machines, and an integrated GPU only if `any`
/// or a configured pool has it.
Selection gpus_for_schedulers(const Inventory& inventory);

/// Returns the GPUs of the slots that an operator names. Throws Exit::usage for a pool's name, such as `any`.
Selection named_gpus(const Inventory& inventory, const Strings& names);

/// Returns the requests that this inventory can meet, which are those that the CDI spec offers.
Strings offered_requests(const Inventory& inventory);

/// Returns requests that name exactly these GPUs.
Strings requests_for(const Inventory& inventory, const Selection& selection);

}  // namespace gpuslot
