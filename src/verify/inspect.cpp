#include "verify/inspect.hpp"

#include <sys/ioctl.h>

#include "hardware/probed_device.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/library.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr std::string_view result_prefix = "gpuslot-inspection ";

NodeAccess try_node(const std::string& path) {
  // Only render and accel nodes are opened. Opening a card node can make this process the display's master, and a
  // display server that starts just then would fail. Capability nodes can only be read. For these other nodes access()
  // is enough, as it asks the device cgroup too.
  const bool takes_work = basename(path).starts_with("renderD") || number_after("accel", basename(path));
  if (!takes_work) return {path, access(path.c_str(), R_OK) < 0 ? errno : 0, ""};
  const Fd node(open(path.c_str(), O_RDWR | O_CLOEXEC));
  std::array<char, 64> name{};
  drm_version version{.name_len = name.size() - 1, .name = name.data()};
  if (!node || ioctl(node.get(), DRM_IOCTL_VERSION, &version) < 0) return {path, errno, ""};
  return {path, 0,
          fmt::format("{} {}.{}.{}", name.data(), version.version_major, version.version_minor,
                      version.version_patchlevel)};
}

}  // namespace

GPUSLOT_JSON_FIELDS(NodeAccess, path, error, driver)
GPUSLOT_JSON_FIELDS(RuntimeView, api, version, gpus, obeys_variables, error, installed, vendor)
GPUSLOT_JSON_FIELDS(Inspection, nodes, views)

int inspect(const Strings& words) {
  const bool for_libraries = contains(words, "libraries");
  Inspection result;
  for (const auto& word : words) {
    if (word.starts_with("/dev/")) result.nodes.push_back(try_node(word));
  }
  for (std::size_t index = 0; index < vendors().size(); ++index) {
    const std::string vendor(vendors()[index].name);
    const VendorTools& tools = vendor_tools()[index];
    if (!contains(words, vendor)) continue;
    if (for_libraries) {
      tools.load_image_libraries();
      continue;
    }
    for (RuntimeView& view : tools.ask_runtime()) {
      view.vendor = vendor;
      result.views.push_back(view);
    }
  }
  write_all(STDOUT_FILENO,
            for_libraries ? join(loaded_libraries(), "\n") : fmt::format("\n{}{}", result_prefix, dump_json(result)),
            "standard output");
  _exit(0);  // a runtime's own shutdown can hang on a faulty card
}

std::optional<Inspection> parse_inspection(const std::string& output) {
  for (const auto& line : split(output, '\n')) {
    if (line.starts_with(result_prefix))
      return parse_json(line.substr(result_prefix.size()), "the inspection").get<Inspection>();
  }
  return std::nullopt;
}

}  // namespace gpuslot
