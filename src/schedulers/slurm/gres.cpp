#include "schedulers/slurm/gres.hpp"

#include <algorithm>

#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot::slurm {
namespace {

constexpr std::size_t most_gpus = 4096;

/// Returns the position of the -1 by which a GPU marks itself in its Links. Returns SIZE_MAX, which sorts last, if
/// there is no -1.
std::size_t place_in_links(const Gres& gres) {
  const Strings links = split(gres.line["links"], ',');
  return contains(links, "-1") ? static_cast<std::size_t>(std::ranges::find(links, "-1") - links.begin()) : SIZE_MAX;
}

std::string vendor_detected_by(const std::string& method) {
  if (method.starts_with("nvml") || method.starts_with("nvidia")) return "nvidia";
  if (method.starts_with("rsmi") || method.starts_with("amdsmi")) return "amd";
  return method.starts_with("oneapi") ? "intel" : "";
}

void add_gpus(const Line& line, std::vector<Gres>& gpus) {
  const Strings files = expand(line["file"] + line["files"]);
  if (gpus.size() + files.size() > most_gpus) throw Error("it is past the limit of 4096 GPUs");
  for (const auto& file : files) gpus.push_back({line, {file}});
  if (files.empty()) gpus.push_back({line, expand(line["multiplefiles"])});
}

}  // namespace

GresFile read_gres(const HostFiles& host, const std::string& directory, const std::string& node) {
  GresFile file{directory + "/gres.conf"};
  for (const Line& line : read_lines(host, file.path)) {
    try {
      if (line.words.contains("nodename") && !contains(expand(line["nodename"]), node)) continue;
      if (line.words.contains("autodetect")) {
        file.detects = lower(line["autodetect"]) != "off";
        file.detected_vendor = vendor_detected_by(lower(line["autodetect"]));
      }
      if (lower(line["name"]) == "gpu") add_gpus(line, file.gpus);
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", line.place, error.what()));
    }
  }
  // slurmd does not keep the order of the lines.
  std::ranges::stable_sort(file.gpus, [](const Gres& one, const Gres& other) {
    if (place_in_links(one) != place_in_links(other)) return place_in_links(one) < place_in_links(other);
    return strverscmp(join(one.files, ",").c_str(), join(other.files, ",").c_str()) < 0;
  });
  return file;
}

std::size_t gpu_of(const Inventory& inventory, const Gres& gres) {
  Selection found;
  for (std::size_t index = 0; index < inventory.gpus.size() && !gres.files.empty(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    Strings paths = mapped(gpu.nodes(), [](const Node& node) { return node.path; });
    const auto is_its = [&](const std::string& file) { return contains(paths, file); };
    if (std::ranges::none_of(gres.files, is_its)) continue;
    for (const Node& node : gpu.control) paths.push_back(node.path);
    if (std::ranges::all_of(gres.files, is_its)) found.push_back(index);
  }
  if (found.size() != 1) {
    throw Error(fmt::format("{}: the files '{}' are not those of one GPU of this host", gres.line.place,
                            join(gres.files, ",")));
  }
  return found[0];
}

Selection managed_gpus(const Inventory& inventory, const GresFile& file) {
  Selection gpus;
  for (const Gres& gres : file.gpus) {
    // If a line names no GPU of this host, `doctor` and `sync` say so.
    attempt("find the GPU of a line in gres.conf", [&] { add_once(gpus, gpu_of(inventory, gres)); });
  }
  if (!file.detects) return gpus;
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (!gpu.npu && !gpu.vfio && (file.detected_vendor.empty() || gpu.vendor == file.detected_vendor))
      add_once(gpus, index);
  }
  return gpus;
}

Selection gpus_at(const Inventory& inventory, const GresFile& file, const std::string& indices) {
  if (file.detects)
    throw Error(file.path +
                " has AutoDetect, so only the task's device cgroup could tell. That takes ConstrainDevices=yes, and a "
                "container needs: gpuslot run");
  Selection gpus;
  for (const auto& word : split(indices, ',')) {
    const auto index = parse_number<std::size_t>(trim(word));
    if (!index || *index >= file.gpus.size())
      throw Error(fmt::format("{} has no GPU '{}'", file.path, word.substr(0, 80)));
    add_once(gpus, gpu_of(inventory, file.gpus[*index]));
  }
  return gpus;
}

}  // namespace gpuslot::slurm
