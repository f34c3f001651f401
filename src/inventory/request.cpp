#include "inventory/request.hpp"

#include <algorithm>

#include "hardware/vendor.hpp"
#include "inventory/names.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr const char* npu_pool = "npu";

std::vector<std::size_t> slots_in(const Inventory& inventory, const std::string& family) {
  const auto belongs = [&](std::size_t index) {
    const Gpu& gpu = inventory.gpus[index];
    if (gpu.npu || family == npu_pool) return gpu.npu && family == npu_pool;
    return family == "any" || family == gpu.arch || family == gpu.vendor;
  };
  std::vector<std::size_t> slots;
  for (std::size_t slot = 0; slot < inventory.slots.size(); ++slot) {
    if (std::ranges::all_of(inventory.slots[slot].gpus, belongs)) slots.push_back(slot);
  }
  return slots;
}

[[noreturn]] void never(const std::string& request, const std::string& why) {
  throw Error(fmt::format("'{}' can never be met: {}. See: gpuslot list", request, why), Exit::never);
}

std::string count_of_slots(std::size_t count) { return std::to_string(count) + (count == 1 ? " slot" : " slots"); }

void add_pool(Demand& demand, const Inventory& inventory, const PoolName& name, const std::string& request) {
  Pool pool{slots_in(inventory, name.family), name.count};
  if (name.count == 0) throw Error(quote(request) + " asks for no GPU; count from 1", Exit::usage);
  if (pool.slots.size() < pool.count) {
    never(request, fmt::format("there {}{}{}", pool.slots.size() == 1 ? "is " : "are ",
                               count_of_slots(pool.slots.size()), name.family == "any" ? "" : " of " + name.family));
  }
  const auto same = std::ranges::find(demand.pools, pool.slots, &Pool::slots);
  if (same == demand.pools.end()) {
    demand.pools.push_back(std::move(pool));
  } else {
    same->count += pool.count;
  }
}

/// A slot may be called "npu" or "npu-1", and the name is then the slot's.
std::optional<PoolName> pool_named(const Inventory& inventory, const std::string& request) {
  if (std::ranges::find(inventory.slots, request, &Slot::name) != inventory.slots.end()) return std::nullopt;
  return PoolName::parse(request);
}

Selection fixed_gpus(const Inventory& inventory, const std::string& request) {
  const auto slot = std::ranges::find(inventory.slots, request, &Slot::name);
  if (slot != inventory.slots.end()) return slot->gpus;
  Selection offered = inventory.offered();
  if (offered.empty()) never(request, "there are no slots");
  if (lower(request) == "all") return offered;
  Selection named = gpus_named(inventory.gpus, request);
  if (named.empty()) never(request, "no slot or GPU has that name or address");
  std::erase_if(named, [&](std::size_t gpu) { return !contains(offered, gpu); });
  if (named.empty()) never(request, "that GPU is excluded, or in no slot");
  return named;
}

}  // namespace

std::optional<PoolName> PoolName::parse(std::string_view text) {
  const Strings parts = split(lower(text), '-');
  if (parts.empty() || parts.size() > 2) return std::nullopt;
  const std::string& family = parts[0];
  const bool is_vendors = std::ranges::any_of(vendors(), [&](const Vendor& vendor) {
    const std::string_view prefix = vendor.arch_prefix;
    return family == vendor.name ||
           (!prefix.empty() && family.starts_with(prefix) && parse_number<unsigned>(family.substr(prefix.size()), 16));
  });
  const auto count = parts.size() == 2 ? parse_number<unsigned>(parts[1]) : 1;
  if (!count || !(family == "any" || family == npu_pool || is_vendors)) return std::nullopt;
  return PoolName{family, *count};
}

bool is_reserved_name(std::string_view name) {
  const auto pool = PoolName::parse(name);
  return lower(name) == "all" || (pool && pool->family != npu_pool) || GpuId::parse(name) || name.starts_with("GPU-");
}

bool Demand::is_certain() const {
  return std::ranges::all_of(pools, [](const Pool& pool) { return pool.count == pool.slots.size(); });
}

Selection Demand::candidates(const Inventory& inventory) const {
  std::vector<bool> wanted(inventory.gpus.size());
  for (const std::size_t gpu : gpus) wanted[gpu] = true;
  for (const Pool& pool : pools) {
    for (const std::size_t slot : pool.slots) {
      for (const std::size_t gpu : inventory.slots[slot].gpus) wanted[gpu] = true;
    }
  }
  Selection all = inventory.offered();
  std::erase_if(all, [&](std::size_t gpu) { return !wanted[gpu]; });
  return all;
}

Demand resolve(const Inventory& inventory, const Strings& requests) {
  Demand demand;
  for (const auto& request : requests) {
    if (const auto pool = pool_named(inventory, request)) {
      add_pool(demand, inventory, *pool, request);
    } else {
      for (const std::size_t gpu : fixed_gpus(inventory, request)) add_once(demand.gpus, gpu);
    }
  }
  std::ranges::stable_sort(demand.pools, {}, [](const Pool& pool) { return pool.slots.size(); });
  return demand;
}

Selection named_gpus(const Inventory& inventory, const Strings& names) {
  for (const auto& name : names) {
    if (pool_named(inventory, name))
      throw Error(quote(name) + " names no particular slot. See: gpuslot list", Exit::usage);
  }
  return resolve(inventory, names).gpus;
}

Strings offered_requests(const Inventory& inventory) {
  if (inventory.slots.empty()) return {};
  Strings names = mapped(inventory.slots, [](const Slot& slot) { return slot.name; });
  Strings pools{"any"};
  for (const std::size_t index : inventory.offered()) {
    const Gpu& gpu = inventory.gpus[index];
    if (gpu.id.pci) add_once(names, gpu.id.pci->str());
    if (gpu.id.pci && gpu.id.pci->domain == 0) add_once(names, gpu.id.pci->str().substr(5));
    for (const auto& uuid : {gpu.uuid, gpu.partition_uuid}) {
      if (is_cdi_device_name(uuid)) add_once(names, uuid);
    }
    add_once(pools, gpu.arch);
    add_once(pools, gpu.npu ? npu_pool : gpu.vendor);
  }
  for (const auto& counted : inventory.settings.counted) add_once(pools, counted);
  for (const auto& name : pools) {
    const auto pool = PoolName::parse(name);
    if (pool && slots_in(inventory, pool->family).size() >= pool->count) add_once(names, name);
  }
  names.emplace_back("all");
  return names;
}

Strings requests_for(const Inventory& inventory, const Selection& selection) {
  Strings requests;
  for (const Slot* slot : inventory.slots_of(selection)) {
    if (std::ranges::all_of(slot->gpus, [&](std::size_t gpu) { return contains(selection, gpu); })) {
      requests.push_back(slot->name);
      continue;
    }
    for (const std::size_t gpu : slot->gpus) {
      if (contains(selection, gpu)) add_once(requests, inventory.gpus[gpu].id.str());
    }
  }
  return requests;
}

}  // namespace gpuslot
