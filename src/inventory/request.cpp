#include "inventory/request.hpp"

#include <algorithm>

#include "hardware/vendor.hpp"
#include "inventory/names.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr const char* npu_pool = "npu";
constexpr const char* integrated_pool = "integrated";
constexpr const char* vfio_pool = "vfio";
/// The built-in pools whose names a slot may have too, so that a configuration with such a slot stays valid.
constexpr std::array later_pools{npu_pool, integrated_pool, vfio_pool};

struct Filter {
  std::uint64_t min_vram = 0;
  bool widely = false;
  unsigned uid = 0;
};

bool is_of_family(const Gpu& gpu, const std::string& family) {
  if (gpu.vfio || family == vfio_pool) return gpu.vfio && family == vfio_pool;
  if (gpu.npu || family == npu_pool) return gpu.npu && family == npu_pool;
  if (family == integrated_pool) return gpu.kind == GpuKind::integrated;
  return family == "any" || family == gpu.arch || family == gpu.vendor;
}

std::vector<std::size_t> slots_in(const Inventory& inventory, const std::string& family, Filter filter = {}) {
  const auto pool = std::ranges::find(inventory.pools, family, &NamedPool::name);
  const bool configured = pool != inventory.pools.end();
  std::vector<std::size_t> slots;
  for (std::size_t index = 0; index < inventory.slots.size(); ++index) {
    const Slot& slot = inventory.slots[index];
    const auto belongs = [&](std::size_t gpu) {
      const bool by_family = (!configured || filter.widely) && is_of_family(inventory.gpus[gpu], family);
      return (by_family || (configured && contains(pool->slots, slot.name))) &&
             has_vram(inventory.gpus[gpu], filter.min_vram);
    };
    if (std::ranges::all_of(slot.gpus, belongs)) slots.push_back(index);
  }
  if (!configured && !filter.widely && (family == "any" || vendor_named(family).name == family))
    keep_preferred(inventory, slots);
  std::erase_if(slots, [&](std::size_t slot) { return !inventory.slots[slot].admits(filter.uid); });
  return slots;
}

Strings pool_names(const Inventory& inventory) {
  return mapped(inventory.pools, [](const NamedPool& pool) { return pool.name; });
}

/// Returns the end of a message that says why a GPU which gpuslot does not serve is not a slot, or "" if there is no
/// such GPU.
std::string unserved(const Inventory& inventory) {
  const auto found = std::ranges::find_if(inventory.gpus, [](const Gpu& gpu) { return gpu.problem && !gpu.missing; });
  return found == inventory.gpus.end() ? "" : fmt::format("; {} is none, as {}", found->id.str(), found->problem->what);
}

std::string with_vram(std::uint64_t bytes) {
  return bytes == 0 ? "" : fmt::format(" known to have {} of video memory", format_size(bytes));
}

[[noreturn]] void never(const std::string& request, const std::string& why) {
  throw Error(fmt::format("'{}' can never be met: {}. See: gpuslot list", request, why), Exit::never);
}

std::string count_of_slots(std::size_t count) { return std::to_string(count) + (count == 1 ? " slot" : " slots"); }

void add_pool(Demand& demand, const Inventory& inventory, const PoolName& name, const std::string& request,
              Filter filter) {
  Pool pool{slots_in(inventory, name.family, filter), name.count};
  if (name.count == 0) throw Error(quote(request) + " asks for no GPU; count from 1", Exit::usage);
  if (pool.slots.size() < pool.count) {
    if (slots_in(inventory, name.family, {filter.min_vram}).size() >= pool.count && !filter.widely) {
      never(request, fmt::format("the slots' 'users' leave this user {}", count_of_slots(pool.slots.size())));
    }
    const bool is_all =
        name.family == "any" && pool.slots.size() == slots_in(inventory, name.family, {filter.min_vram, true}).size();
    never(request,
          fmt::format("there {} {}{}{}{}", pool.slots.size() == 1 ? "is" : "are", count_of_slots(pool.slots.size()),
                      is_all ? "" : " of " + name.family, with_vram(filter.min_vram), unserved(inventory)));
  }
  const auto same = std::ranges::find(demand.pools, pool.slots, &Pool::slots);
  if (same == demand.pools.end()) {
    demand.pools.push_back(std::move(pool));
  } else {
    same->count += pool.count;
  }
}

/// Returns the pool that a request names, or nullopt. A slot may be called "npu" or "integrated-1", and the name then
/// means the slot.
std::optional<PoolName> pool_named(const Inventory& inventory, const std::string& request) {
  if (std::ranges::find(inventory.slots, request, &Slot::name) != inventory.slots.end()) return std::nullopt;
  return PoolName::parse(request, pool_names(inventory));
}

Selection fixed_gpus(const Inventory& inventory, const std::string& request) {
  const auto slot = std::ranges::find(inventory.slots, request, &Slot::name);
  if (slot != inventory.slots.end()) return slot->gpus;
  Selection offered = inventory.offered();
  if (offered.empty()) never(request, "there are no slots" + unserved(inventory));
  if (lower(request) == "all") {
    std::erase_if(offered, [&](std::size_t gpu) { return inventory.gpus[gpu].vfio; });
    if (offered.empty()) never(request, "every slot is for virtual machines, which ask for 'vfio'");
    return offered;
  }
  Selection named = with_groups(inventory.gpus, gpus_named(inventory.gpus, request));
  if (named.empty()) never(request, "no slot or GPU has that name or address");
  std::erase_if(named, [&](std::size_t gpu) { return !contains(offered, gpu); });
  if (named.empty()) never(request, "that GPU is excluded, or in no slot");
  return named;
}

/// Work for several GPUs would rather wait for whole cards than get slices, which cannot even reach each other.
void drop_slices_if_whole_cards_suffice(const Inventory& inventory, Pool& pool) {
  const auto is_slice = [&](std::size_t slot) { return inventory.is_slice(inventory.slots[slot]); };
  const auto is_whole_card = [&](std::size_t slot) {
    return !is_slice(slot) && !inventory.gpus[inventory.slots[slot].gpus.front()].missing;
  };
  if (pool.count > 1 && std::ranges::count_if(pool.slots, is_whole_card) >= pool.count)
    std::erase_if(pool.slots, is_slice);
}

Demand resolve_with(const Inventory& inventory, const Strings& requests, Filter filter) {
  Demand demand;
  for (const auto& request : requests) {
    if (const auto pool = pool_named(inventory, request)) {
      add_pool(demand, inventory, *pool, request, filter);
      continue;
    }
    Selection gpus = fixed_gpus(inventory, request);
    const auto too_small =
        std::erase_if(gpus, [&](std::size_t gpu) { return !has_vram(inventory.gpus[gpu], filter.min_vram); });
    if (gpus.empty() || (too_small > 0 && lower(request) != "all"))
      never(request, "it is not" + with_vram(filter.min_vram));
    const auto closed = std::erase_if(
        gpus, [&](std::size_t gpu) { return filter.uid != 0 && !inventory.slots_of({gpu})[0]->admits(filter.uid); });
    if (gpus.empty() || (closed > 0 && lower(request) != "all"))
      never(request, "this user is not among the slot's 'users'");
    for (const std::size_t gpu : gpus) add_once(demand.gpus, gpu);
  }
  for (Pool& pool : demand.pools) {
    if (!filter.widely) drop_slices_if_whole_cards_suffice(inventory, pool);
  }
  std::ranges::stable_sort(demand.pools, {}, [](const Pool& pool) { return pool.slots.size(); });
  return demand;
}

}  // namespace

std::optional<PoolName> PoolName::parse(std::string_view text, const Strings& configured) {
  const std::size_t dash = text.rfind('-');
  const auto count = dash == std::string_view::npos ? std::nullopt : parse_number<unsigned>(text.substr(dash + 1));
  const std::string family = lower(count ? text.substr(0, dash) : text);
  const bool is_vendors = std::ranges::any_of(vendors(), [&](const Vendor& vendor) {
    const std::string_view prefix = vendor.arch_prefix;
    return family == vendor.name ||
           (!prefix.empty() && family.starts_with(prefix) && parse_number<unsigned>(family.substr(prefix.size()), 16));
  });
  const bool is_known = is_vendors || family == "any" || contains(later_pools, family) || contains(configured, family);
  return is_known ? std::optional(PoolName{family, count.value_or(1)}) : std::nullopt;
}

bool is_reserved_name(std::string_view name) {
  const auto pool = PoolName::parse(name);
  const bool is_pool = pool && !contains(later_pools, pool->family);
  return lower(name) == "all" || is_pool || GpuId::parse(name) || name.starts_with("GPU-");
}

bool Demand::is_certain() const {
  return std::ranges::all_of(pools, [](const Pool& pool) { return pool.count == pool.slots.size(); });
}

std::size_t Demand::size(const Inventory& inventory) const {
  std::size_t slots = inventory.slots_of(gpus).size();
  for (const Pool& pool : pools) slots += pool.count;
  return slots;
}

Selection Demand::candidates(const Inventory& inventory) const {
  std::vector<bool> wanted(inventory.gpus.size());
  for (const std::size_t gpu : gpus) wanted[gpu] = true;
  for (const Pool& pool : pools) {
    for (const std::size_t slot : pool.slots) {
      for (const std::size_t gpu : inventory.slots[slot].gpus) wanted[gpu] = true;
    }
  }
  return without(inventory.offered(), [&](std::size_t gpu) { return !wanted[gpu]; });
}

Demand resolve(const Inventory& inventory, const Strings& requests, std::uint64_t min_vram, unsigned uid) {
  return resolve_with(inventory, requests, {.min_vram = min_vram, .uid = uid});
}

Demand resolve_widely(const Inventory& inventory, const Strings& requests) {
  return resolve_with(inventory, requests, {.widely = true});
}

void keep_preferred(const Inventory& inventory, std::vector<std::size_t>& slots) {
  const auto kind_of = [&](std::size_t slot) {
    GpuKind kind = GpuKind::integrated;
    for (const std::size_t gpu : inventory.slots[slot].gpus) kind = std::min(kind, inventory.gpus[gpu].kind);
    return kind;
  };
  if (slots.empty()) return;
  const GpuKind best = kind_of(*std::ranges::min_element(slots, {}, kind_of));
  std::erase_if(slots, [&](std::size_t slot) { return kind_of(slot) != best; });
}

Selection gpus_for_schedulers(const Inventory& inventory) {
  Demand asked{.pools = {{slots_in(inventory, "any")}}};
  for (const NamedPool& pool : inventory.pools) asked.pools.push_back({slots_in(inventory, pool.name)});
  const Selection in_a_pool = asked.candidates(inventory);
  Selection gpus = inventory.offered();
  std::erase_if(gpus, [&](std::size_t index) {
    const Gpu& gpu = inventory.gpus[index];
    return gpu.npu || gpu.vfio || (gpu.kind == GpuKind::integrated && !contains(in_a_pool, index));
  });
  return gpus;
}

Selection named_gpus(const Inventory& inventory, const Strings& names) {
  for (const auto& name : names) {
    if (pool_named(inventory, name))
      throw Error(quote(name) + " names no particular slot. See: gpuslot list", Exit::usage);
  }
  const Strings others = without(names, [](const std::string& name) { return lower(name) == "all"; });
  if (others.size() == names.size() || inventory.slots.empty()) return resolve(inventory, names).gpus;
  if (!others.empty()) resolve(inventory, others);  // throws for a name that is mistyped
  // For the operator's commands, `all` includes the slots for virtual machines.
  return inventory.offered();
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
  add_once(pools, integrated_pool);
  add_once(pools, vfio_pool);
  const Strings configured = pool_names(inventory);
  for (const auto& name : configured) add_once(pools, name);
  for (const auto& counted : inventory.settings.counted) {
    add_once(pools, counted);
    if (!counted.starts_with("any-")) continue;
    for (const auto& name : configured) add_once(pools, name + counted.substr(3));
  }
  for (const auto& name : pools) {
    const auto pool = PoolName::parse(name, configured);
    if (pool && slots_in(inventory, pool->family, {.widely = true}).size() >= pool->count) add_once(names, name);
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
