// Made-up hosts, as sysfs trees in memory.
#pragma once

#include "inventory/compile.hpp"
#include "inventory/request.hpp"
#include "sys/lists.hpp"
#include "vendors/amd/amd.hpp"

namespace gpuslot::testing {

struct Card {
  std::string pci;
  unsigned render = 128;
  std::uint64_t unique_id = 0;
  unsigned partitions = 1;
  std::uint64_t hive = 0;
  int numa = -1;
  unsigned gfx = 90010;  ///< 0 for an Intel card
};

inline std::string directory_of(const Card& card) { return "/sys/devices/pci0000:00/" + card.pci; }

inline std::string kfd_node(unsigned number) {
  return std::string(amd::kfd_directory) + "/topology/nodes/" + std::to_string(number) + "/properties";
}

inline void add_node(CapturedFiles& host, const std::string& device, const std::string& prefix, unsigned minor) {
  const std::string name = prefix + std::to_string(minor);
  const std::string node = device + "/drm/" + name;
  host.files[node + "/dev"] = "226:" + std::to_string(minor) + "\n";
  host.links[node + "/device"] = device;
  host.links["/sys/class/drm/" + name] = node;
}

/// KFD lists the cards in the order given. Card nodes are one out of step with render nodes, as behind a BMC.
inline CapturedFiles host_with(const std::vector<Card>& cards) {
  CapturedFiles host;
  host.files = {{"/sys/class/kfd/kfd/dev", "240:0\n"},
                {kfd_node(0), "simd_count 0\n"},
                {"/sys/devices/system/cpu/online", "0-15\n"}};
  unsigned node = 0;
  for (const Card& card : cards) {
    const std::string directory = directory_of(card);
    host.files[directory + "/vendor"] = card.gfx == 0 ? "0x8086\n" : "0x1002\n";
    host.files[directory + "/device"] = card.gfx == 0 ? "0x56a5\n" : "0x740f\n";
    host.files[directory + "/numa_node"] = std::to_string(card.numa);
    host.files[directory + "/local_cpulist"] = card.numa == 1 ? "4-7,12-15" : "0-3,8-11";
    host.links["/sys/bus/pci/devices/" + card.pci] = directory;
    const PciAddress pci = PciAddress::parse(card.pci).value();
    for (unsigned part = 0; part < (card.partitions > 1 ? 8 : 1); ++part) {
      const unsigned minor = card.render + part;
      const std::string device = part == 0 ? directory : "/sys/devices/platform/amdgpu_xcp_" + std::to_string(minor);
      add_node(host, device, "renderD", minor);
      add_node(host, device, "card", minor - 127);
      if (part >= card.partitions || card.gfx == 0) continue;
      host.files[kfd_node(++node)] = join(
          {"simd_count 8", "gfx_target_version " + std::to_string(card.gfx), "domain " + std::to_string(pci.domain),
           "location_id " + std::to_string(pci.bus << 8 | pci.device << 3 | pci.function | part),
           "drm_render_minor " + std::to_string(minor), "unique_id " + std::to_string(card.unique_id),
           "hive_id " + std::to_string(card.hive)},
          "\n");
    }
  }
  return host;
}

inline Inventory inventory_of(const std::vector<Card>& cards, const std::string& config = "") {
  return compile(parse_config(config, "config.yaml"), host_with(cards), {}).inventory;
}

/// Cards at 01:00.0, 02:00.0 and so on, each changed as `change(card, position)` sees fit.
template <typename Change>
std::vector<Card> cards(unsigned count, Change change) {
  std::vector<Card> made;
  for (unsigned index = 0; index < count; ++index) {
    change(made.emplace_back(Card{fmt::format("0000:{:02x}:00.0", index + 1), 128 + 8 * index}), index);
  }
  return made;
}

inline std::vector<Card> cards(unsigned count) {
  return cards(count, [](Card&, unsigned) {});
}

inline std::string slot_names(const Inventory& inventory, const Selection& gpus) {
  return join(mapped(inventory.slots_of(gpus), [](const Slot* slot) { return slot->name; }), " ");
}

/// The message of the Error that the action throws, or "".
template <typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace gpuslot::testing
