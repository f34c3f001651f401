#include "hardware/pci_names.hpp"

#include "hardware/drm.hpp"
#include "sys/file.hpp"

namespace gpuslot {
namespace {

/// Returns the text of the system's pci.ids. The file is read directly, since loading libpci would slow every
/// `gpuslot run`.
const std::string& pci_ids() {
  static const std::string text = [] {
    for (const char* path : {"/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids"}) {
      if (exists(path)) return read_file(path, 16 * mebibyte).value_or("");
    }
    return std::string();
  }();
  return text;
}

/// Returns a device's name in pci.ids, or "". In that file a vendor's line starts with the vendor's number, and the
/// lines of its devices follow, each indented by one tab.
std::string device_name(std::uint32_t id) {
  const std::string_view text = pci_ids();
  const std::string device = fmt::format("\t{:04x}  ", id & 0xffff);
  std::size_t start = text.find(fmt::format("\n{:04x}  ", id >> 16));
  while (start != std::string_view::npos) {
    start = text.find('\n', start + 1);
    if (start == std::string_view::npos) break;
    const std::string_view line = text.substr(start + 1, text.find('\n', start + 1) - start - 1);
    if (line.starts_with(device)) return std::string(trim(line.substr(device.size())));
    if (!line.starts_with('\t') && !line.starts_with('#')) break;
  }
  return "";
}

}  // namespace

std::string model_name(const Gpu& gpu) {
  const std::string name = gpu.model.ends_with(pci_id_text(gpu.pci_id)) ? device_name(gpu.pci_id) : "";
  return name.empty() ? gpu.model : name;
}

}  // namespace gpuslot
