#include "hardware/gpu.hpp"

namespace gpuslot {
namespace {
constexpr std::string_view platform_prefix = "platform:";
}

std::string PciAddress::str() const { return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function); }

std::optional<PciAddress> PciAddress::parse(std::string_view text) {
  Strings parts = split(text, ':');
  if (parts.size() == 2) parts.insert(parts.begin(), "0");
  if (parts.size() != 3) return std::nullopt;
  const Strings last = split(parts[2], '.');
  if (last.size() != 2) return std::nullopt;
  const auto domain = parse_number<std::uint32_t>(parts[0], 16);
  const auto bus = parse_number<unsigned>(parts[1], 16);
  const auto device = parse_number<unsigned>(last[0], 16);
  const auto function = parse_number<unsigned>(last[1], 16);
  if (!domain || !bus || !device || !function || *bus > 255 || *device > 31 || *function > 7) return std::nullopt;
  return PciAddress{*domain, *bus, *device, *function};
}

std::string GpuId::str() const {
  const std::string card = pci ? pci->str() : std::string(platform_prefix) + platform;
  return partition ? fmt::format("{}/{}", card, *partition) : card;
}

std::optional<GpuId> GpuId::parse(std::string_view text) {
  if (text.starts_with(platform_prefix)) return GpuId{.platform = std::string(text.substr(platform_prefix.size()))};
  const std::size_t slash = text.find('/');
  GpuId id{.pci = PciAddress::parse(text.substr(0, slash))};
  if (slash != std::string_view::npos) id.partition = parse_number<unsigned>(text.substr(slash + 1));
  if (!id.pci || (slash != std::string_view::npos && !id.partition)) return std::nullopt;
  return id;
}

Gpu as_missing(const Gpu& gpu, std::optional<Finding> problem) {
  return {.id = gpu.id,
          .vendor = gpu.vendor,
          .arch = gpu.arch,
          .uuid = gpu.uuid,
          .partition_uuid = gpu.partition_uuid,
          .model = gpu.model,
          .pci_id = gpu.pci_id,
          .kind = gpu.kind,
          .vram = gpu.vram,
          .npu = gpu.npu,
          .vfio = gpu.vfio,
          .layout = gpu.layout,
          .number = gpu.number,
          .missing = true,
          .problem = std::move(problem)};
}

std::vector<Node> Gpu::nodes() const {
  std::vector<Node> own = compute;
  own.insert(own.end(), vfio_devices.begin(), vfio_devices.end());
  if (render) own.push_back(*render);
  if (card) own.push_back(*card);
  return own;
}

std::vector<DeviceNumber> Gpu::work_nodes() const {
  std::vector<DeviceNumber> numbers;
  if (render) numbers.push_back(render->number);
  if (!compute.empty()) numbers.push_back(compute.back().number);
  return numbers;
}

}  // namespace gpuslot
