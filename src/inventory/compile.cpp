#include "inventory/compile.hpp"

#include <algorithm>

#include "hardware/discovery.hpp"
#include "hardware/vendor_tools.hpp"
#include "inventory/request.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

class Compiler {
 public:
  Compiler(const Config& config, const HostFiles& host, OnMismatch on_mismatch)
      : config_(config), host_(host), on_mismatch_(on_mismatch) {}

  Compiled run(const std::vector<Gpu>& remembered) {
    Discovered found = discover(host_);
    for (const VendorTools& vendor : vendor_tools()) vendor.read_spec(host_, found);
    result_.warnings = std::move(found.warnings);
    result_.remembered = recognise(std::move(found.gpus), remembered);
    result_.inventory.settings = config_.settings;
    take_gpus();
    exclude();
    give_numbers();
    if (config_.slots.empty()) {
      make_default_slots();
    } else {
      make_named_slots();
    }
    assign_cpus(result_.inventory, local_cpus_, host_, result_.warnings);
    for (const PoolConfig& pool : config_.pools) make_pool(pool);
    warn_of_counted();
    for (auto& warning : inventory_warnings(result_.inventory)) result_.warnings.push_back(std::move(warning));
    return std::move(result_);
  }

 private:
  std::vector<Gpu>& gpus() { return result_.inventory.gpus; }

  void report_mismatch(const GpuName& name, const std::string& cause) {
    const std::string message = fmt::format("'{}' {}. See: gpuslot list", name.text, cause);
    if (on_mismatch_ == OnMismatch::fail) throw config_error(config_.source, name.line, message);
    result_.warnings.emplace_back(config_error(config_.source, name.line, message).what());
  }

  void take_gpus() {
    const std::vector<Gpu>& all = result_.remembered;
    for (std::size_t index = 0; index < all.size(); ++index) {
      Gpu gpu = all[index];
      const auto here = [&](auto same) {
        return std::ranges::any_of(all, [&](const Gpu& other) { return !other.missing && same(other); });
      };
      if (gpu.missing && !gpu.problem) {
        const bool address_in_use = here([&](const Gpu& other) { return other.id.same_card(gpu.id); });
        const bool card_is_here =
            gpu.uuid.empty() ? address_in_use : here([&](const Gpu& other) { return other.uuid == gpu.uuid; });
        // A card that is now split another way is not missing. Its old partitions stay out of the inventory, but keep
        // their numbers among the remembered GPUs.
        if (gpu.id.partition.value_or(0) > 0 && card_is_here) continue;
        // Losing a card can shift the buses, so that another card now has the lost card's address.
        if (address_in_use && !card_is_here) gpu.id = {.platform = "was-" + gpu.id.str()};
      }
      gpus().push_back(std::move(gpu));
      origins_.push_back(index);
    }
  }

  void exclude() {
    excluded_ = mapped(gpus(), [](const Gpu& gpu) { return gpu.problem && !gpu.missing; });
    for (const GpuName& name : config_.exclude) {
      const Selection named = gpus_named(gpus(), name.text);
      for (const std::size_t gpu : with_groups(gpus(), named)) excluded_[gpu] = true;
      if (named.empty() && !is_on_the_bus(name)) report_mismatch(name, "is no device of this host");
    }
  }

  bool is_on_the_bus(const GpuName& name) {
    const auto address = PciAddress::parse(name.text);
    return address && host_.resolve("/sys/bus/pci/devices/" + address->str());
  }

  void give_numbers() {
    unsigned next = 0;
    for (const Gpu& gpu : result_.remembered) next = std::max(next, gpu.number ? *gpu.number + 1 : 0);
    // Cards for virtual machines are numbered last, so that they do not change the numbers of the other cards.
    for (const bool vfio : {false, true}) {
      for (std::size_t index = 0; index < gpus().size(); ++index) {
        Gpu& gpu = gpus()[index];
        if (gpu.vfio == vfio && !gpu.number && !excluded_[index] && (!gpu.missing || gpu.problem)) gpu.number = next++;
        result_.remembered[origins_[index]].number = gpu.number;
      }
    }
  }

  /// Marks a slot's GPUs for virtual machines as missing if the slot also has GPUs for the host, since no holder could
  /// use both sorts.
  void keep_sorts_apart(const Selection& members) {
    if (std::ranges::all_of(members, [&](std::size_t gpu) { return gpus()[gpu].vfio; })) return;
    for (const std::size_t index : members) {
      Gpu& gpu = gpus()[index];
      if (!gpu.vfio) continue;
      gpu = as_missing(gpu, Finding{"it is bound to vfio-pci, and other GPUs of its slot are not", config_fix});
      gpu.vfio = false;
    }
  }

  void add_slot(const SlotConfig& config, const std::string& name, const Selection& members) {
    if (config.local_cpus) local_cpus_.push_back(result_.inventory.slots.size());
    Slot& slot = result_.inventory.slots.emplace_back(config.slot);
    slot.name = name;
    slot.gpus = members;
    keep_sorts_apart(members);
    if (result_.inventory.is_vfio(slot)) slot.shares = 1;
    const auto [known, is_new] = uids_.try_emplace(slot.users);
    if (is_new) known->second = find_uids(slot.users, result_.warnings);
    slot.uids = known->second;
  }

  void make_default_slots() {
    std::map<unsigned, std::size_t> by_number;
    for (std::size_t index = 0; index < gpus().size(); ++index) {
      if (const auto number = gpus()[index].number; number && !excluded_[index]) by_number[*number] = index;
    }
    for (const auto& [number, gpu] : by_number) {
      if (gpus()[gpu].vfio && !result_.inventory.slots_of({gpu}).empty()) continue;
      const std::string name = fmt::format("slot{}", number);
      const auto adjusted =
          std::ranges::find(config_.adjusted_slots, name, [](const SlotConfig& each) { return each.slot.name; });
      add_slot(adjusted != config_.adjusted_slots.end() ? *adjusted : config_.defaults, name,
               with_groups(gpus(), {gpu}));
    }
    for (const SlotConfig& adjusted : config_.adjusted_slots) {
      if (std::ranges::count(result_.inventory.slots, adjusted.slot.name, &Slot::name) == 0)
        report_mismatch({adjusted.slot.name, adjusted.line}, "has no 'gpus', and is no slot of this host");
    }
  }

  void make_named_slots() {
    std::map<std::size_t, std::string> owners;
    for (const SlotConfig& config : config_.slots) {
      Selection members;
      bool fits = true;
      for (const GpuName& name : config.gpus) {
        Selection named = gpus_named(gpus(), name.text);
        std::string cause;
        if (named.empty()) {
          cause = is_on_the_bus(name) ? "has no render node; is its driver loaded?" : "is no GPU of this host";
        } else if (const Gpu& first = gpus()[named[0]]; first.problem && !first.missing) {
          cause = "cannot be in a slot, as " + first.problem->what;
        } else {
          std::erase_if(named, [&](std::size_t gpu) { return excluded_[gpu]; });
          if (named.empty()) cause = "is in a slot and also excluded";
        }
        for (const std::size_t gpu : with_groups(gpus(), named)) {
          if (gpus()[gpu].vfio && contains(members, gpu)) continue;
          const auto [owner, is_new] = owners.emplace(gpu, config.slot.name);
          if (!is_new) {
            cause = fmt::format(
                "is already in slot '{}'{}", owner->second,
                gpus()[gpu].vfio ? ", with its IOMMU group" : "; to let jobs share a GPU, give one slot 'shares'");
          }
          members.push_back(gpu);
        }
        if (cause.empty()) continue;
        report_mismatch(name, cause);
        fits = false;
      }
      if (fits) add_slot(config, config.slot.name, members);
    }
  }

  void make_pool(const PoolConfig& config) {
    Inventory& inventory = result_.inventory;
    const Strings slot_names = mapped(inventory.slots, [](const Slot& slot) { return lower(slot.name); });
    if (contains(slot_names, config.name)) {
      report_mismatch({config.name, config.line}, "names both a pool and a slot");
      return;
    }
    for (const auto& name : config.slots) {
      if (!contains(slot_names, name)) report_mismatch({name, config.line}, "is no slot of this host");
    }
    const auto allows = [](const Strings& names, const std::string& name) {
      return names.empty() || contains(names, name);
    };
    const auto fits = [&](std::size_t index) {
      const Gpu& gpu = inventory.gpus[index];
      return has_vram(gpu, config.min_vram) && allows(config.architectures, gpu.arch) &&
             allows(config.vendors, gpu.vendor) && (!(gpu.npu || gpu.vfio) || !config.slots.empty()) &&
             !(gpu.vfio && config.name == "any");
    };
    std::vector<std::size_t> members;
    for (std::size_t slot = 0; slot < inventory.slots.size(); ++slot) {
      if (allows(config.slots, slot_names[slot]) && std::ranges::all_of(inventory.slots[slot].gpus, fits))
        members.push_back(slot);
    }
    if (config.slots.empty() && config.architectures.empty()) keep_preferred(inventory, members);
    if (members.empty()) result_.warnings.push_back(fmt::format("no slot fits the pool '{}'", config.name));
    inventory.pools.push_back(
        {config.name, mapped(members, [&](std::size_t slot) { return inventory.slots[slot].name; })});
  }

  void warn_of_counted() {
    if (config_.settings.counted == Settings{}.counted) return;
    const Strings offered = offered_requests(result_.inventory);
    for (const auto& name : config_.settings.counted) {
      if (!contains(offered, name))
        result_.warnings.push_back("too few slots to offer the counted name " + quote(name));
    }
  }

  const Config& config_;
  const HostFiles& host_;
  OnMismatch on_mismatch_;
  Compiled result_;
  std::vector<std::size_t> origins_;  ///< for each GPU of the inventory, its place in result_.remembered
  std::vector<bool> excluded_;
  std::map<Strings, std::vector<unsigned>> uids_;
  std::vector<std::size_t> local_cpus_;  ///< the slots with `cpus: local`
};

}  // namespace

Compiled compile(const Config& config, const HostFiles& host, const std::vector<Gpu>& remembered,
                 OnMismatch on_mismatch) {
  return Compiler(config, host, on_mismatch).run(remembered);
}

}  // namespace gpuslot
