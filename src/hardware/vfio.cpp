#include "hardware/vfio.hpp"

#include <set>

#include "hardware/drm.hpp"
#include "hardware/drm_clients.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr const char* vfio_class = "/sys/class/vfio";

std::string pci_directory(const std::string& address) { return "/sys/bus/pci/devices/" + address; }

std::string driver_of(const HostFiles& host, const std::string& address) {
  return basename(host.resolve(pci_directory(address) + "/driver").value_or(""));
}

std::optional<Node> group_node(const HostFiles& host, const std::string& address) {
  const auto group = host.resolve(pci_directory(address) + "/iommu_group");
  return group ? class_node(host, vfio_class, "/dev/vfio/", basename(*group)) : std::nullopt;
}

/// Adds the device's nodes in /dev/vfio/devices. A kernel that is built without those nodes still has their sysfs
/// directories, but with no device number in them.
void add_device_nodes(const HostFiles& host, const std::string& address, std::vector<Node>& nodes) {
  const std::string directory = pci_directory(address) + "/vfio-dev";
  for (const auto& name : host.list(directory)) {
    if (const auto node = class_node(host, directory.c_str(), "/dev/vfio/devices/", name)) nodes.push_back(*node);
  }
}

/// Returns what keeps the device's IOMMU group from being opened, if anything. The kernel opens a group only if no host
/// driver does DMA in it. The drivers of bridges do no DMA.
std::optional<Finding> find_group_problem(const HostFiles& host, const std::string& address) {
  for (const auto& member : host.list(pci_directory(address) + "/iommu_group/devices")) {
    const std::string driver = driver_of(host, member);
    if (contains(std::array{"", "pci-stub", "pcieport"}, driver) || driver.find("vfio") != std::string::npos) continue;
    return Finding{fmt::format("its IOMMU group also has {}, which the host's driver {} is using", member, driver),
                   fmt::format("sudo driverctl set-override {} vfio-pci", shell_word(member))};
  }
  return std::nullopt;
}

Gpu describe_vfio_card(const HostFiles& host, const PciAddress& address, const Strings& bound) {
  const std::string name = address.str();
  Gpu gpu = describe_card(host, host.resolve(pci_directory(name)).value_or(pci_directory(name)));
  gpu.vfio = true;
  gpu.kind = GpuKind::discrete;
  gpu.presence_file = fmt::format("{}/{}", vfio_driver, name);
  const auto own = group_node(host, name);
  if (!own) return as_missing(gpu, Finding{"no IOMMU protects it", iommu_fix});
  if (const auto problem = find_group_problem(host, name)) return as_missing(gpu, problem);
  add_device_nodes(host, name, gpu.vfio_devices);
  for (const auto& other : bound) {
    const auto at = PciAddress::parse(other);
    const auto node = at ? group_node(host, other) : std::nullopt;
    if (!node || is_gpu_device(host, pci_directory(other))) continue;
    // On newer cards the audio function has a group of its own.
    const bool is_its_function =
        address == PciAddress{at->domain, at->bus, at->device, 0} && !find_group_problem(host, other);
    if (node != own && !is_its_function) continue;
    gpu.companions.push_back(*at);
    add_device_nodes(host, other, gpu.vfio_devices);
    if (node != own) add_once(gpu.compute, *node);
  }
  gpu.compute.push_back(*own);
  return gpu;
}

/// Returns whether the process has the card open. We may not look at another user's descriptors, so for such a process
/// the answer comes from QEMU's arguments, which name the card.
bool has_card(pid_t pid, const Gpu& gpu) {
  const auto open = open_nodes(pid, "/dev/vfio/");
  if (!open) {
    const Strings words = command_line(pid);
    const auto names_card = [&](const std::string& word) {
      return word.find("vfio-pci") != std::string::npos &&
             lower(word).find(gpu.id.str().substr(5)) != std::string::npos;
    };
    return !words.empty() && (basename(words[0]).starts_with("qemu") || basename(words[0]) == "kvm") &&
           std::ranges::any_of(words, names_card);
  }
  // With iommufd, the process has the device's own node open, and not the group's.
  Strings nodes = mapped(list_directory(gpu.sysfs + "/vfio-dev"),
                         [](const std::string& name) { return "/dev/vfio/devices/" + name; });
  nodes.push_back(gpu.compute.back().path);
  return std::ranges::any_of(*open, [&](const auto& each) { return contains(nodes, each.second); });
}

}  // namespace

bool is_gpu_device(const HostFiles& host, const std::string& directory) {
  const std::string kind = host.read(directory + "/class").value_or("");
  return kind.starts_with("0x03") || kind.starts_with("0x12");
}

void discover_vfio(const HostFiles& host, Discovered& found) {
  const Strings bound = host.list(vfio_driver);
  for (const auto& name : bound) {
    const auto address = PciAddress::parse(name);
    if (!address || !is_gpu_device(host, pci_directory(name))) continue;
    std::erase_if(found.gpus, [&](const Gpu& gpu) { return gpu.id.pci == address; });
    found.gpus.push_back(describe_vfio_card(host, *address, bound));
  }
}

void capture_vfio(Capture& copy) {
  for (const auto& name : copy.host.list(vfio_driver)) {
    if (!PciAddress::parse(name)) continue;
    const auto directory = copy.link(fmt::format("{}/{}", vfio_driver, name));
    if (!directory) continue;
    copy.card(*directory);
    for (const auto& device : copy.host.list(*directory + "/vfio-dev"))
      copy.file(fmt::format("{}/vfio-dev/{}/dev", *directory, device));
    const auto group = copy.link(*directory + "/iommu_group");
    if (!group) continue;
    if (const auto entry = copy.link(fmt::format("{}/{}", vfio_class, basename(*group)))) copy.file(*entry + "/dev");
    for (const auto& member : copy.host.list(*group + "/devices")) {
      if (const auto device = copy.link(fmt::format("{}/devices/{}", *group, member))) copy.link(*device + "/driver");
    }
  }
}

std::vector<GpuUse> find_vfio_use(const UseQuery& query) {
  // vfio-pci enables a card only while the card is open, so a disabled card is not in use. An enabled card proves
  // nothing, since the previous driver may have left it enabled.
  Selection enabled = without(query.wanted, [&](std::size_t index) {
    const Gpu& gpu = query.gpus[index];
    return !gpu.vfio || gpu.missing || read_attribute(gpu.sysfs + "/enable") == "0";
  });
  std::vector<GpuUse> uses;
  if (enabled.empty()) return uses;
  for (const auto& name : list_directory("/proc")) {
    const auto pid = parse_number<pid_t>(name);
    if (!pid) continue;
    for (const std::size_t gpu : enabled) {
      if (has_card(*pid, query.gpus[gpu])) uses.push_back({gpu, *pid, "it in a virtual machine"});
    }
  }
  return uses;
}

std::string qemu_arguments(const GpuRefs& gpus) {
  // A guest's driver expects the card behind a PCI Express port, with its functions beside it.
  std::map<PciAddress, std::set<PciAddress>> cards;
  for (const Gpu* gpu : gpus) {
    if (!gpu->vfio || !gpu->id.pci) continue;
    const auto add = [&](const PciAddress& at) { cards[{at.domain, at.bus, at.device, 0}].insert(at); };
    add(*gpu->id.pci);
    std::ranges::for_each(gpu->companions, add);
  }
  Strings options;
  unsigned port = 0;
  for (const auto& [card, functions] : cards) {
    options.push_back(fmt::format("-device pcie-root-port,id=gpuslot{0},chassis=200,slot={0}", port));
    unsigned function = 0;
    for (const PciAddress& address : functions) {
      options.push_back(fmt::format("-device vfio-pci,host={},bus=gpuslot{},addr=00.{}{}", address.str(), port,
                                    function, function == 0 ? ",multifunction=on" : ""));
      ++function;
    }
    ++port;
  }
  return join(options, " ");
}

}  // namespace gpuslot
