// What follows `--gpu` or `--device vendor.com/gpu=`.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// "any", "npu", a vendor or an architecture, with an optional count: "any-2".
struct PoolName {
  std::string family;
  unsigned count = 1;

  static std::optional<PoolName> parse(std::string_view text);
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
  std::vector<Pool> pools;  ///< and so many slots from each; any two are nested or disjoint, and the inner comes first

  /// Whether it gets every one of its candidates.
  [[nodiscard]] bool is_certain() const;
  /// Every GPU that it could end up with, in slot order.
  [[nodiscard]] Selection candidates(const Inventory& inventory) const;
};

/// Throws Exit::never for a request that names nothing on this host, or more slots than there are.
Demand resolve(const Inventory& inventory, const Strings& requests);

/// The GPUs of slots that an operator names. Throws Exit::usage for a request such as `any`.
Selection named_gpus(const Inventory& inventory, const Strings& names);

/// The requests that the CDI spec offers.
Strings offered_requests(const Inventory& inventory);

/// Requests that name exactly these GPUs.
Strings requests_for(const Inventory& inventory, const Selection& selection);

}  // namespace gpuslot
