#include "health/use.hpp"

#include <nlohmann/json.hpp>

#include "discovery/amd.hpp"
#include "discovery/nvidia.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr int graphics_use_format = 1;

std::uint64_t number_in(const std::string& path) {
  return parse_number<std::uint64_t>(read_attribute(path).value_or("")).value_or(0);
}

void add_compute_use(const Inventory& inventory, const std::vector<bool>& wanted, std::vector<Use>& uses) {
  const std::string processes = std::string(amd::kfd_folder) + "/proc/";
  for (const auto& name : list_folder(processes)) {
    const auto pid = parse_number<pid_t>(name);
    if (!pid) continue;
    const std::string folder = processes + name;
    const std::string queue_folder = folder + "/queues/";
    const auto queues = mapped(list_folder(queue_folder),
                               [&](const std::string& queue) { return number_in(queue_folder + queue + "/gpuid"); });
    const Strings files = list_folder(folder);
    for (std::size_t gpu = 0; gpu < inventory.gpus.size(); ++gpu) {
      const std::uint64_t id = inventory.gpus[gpu].kfd_id;
      if (id == 0 || !wanted[gpu]) continue;
      if (contains(queues, id)) {
        uses.push_back({gpu, *pid, "a compute queue"});
      } else if (const std::string vram = "vram_" + std::to_string(id); contains(files, vram)) {
        const std::uint64_t bytes = number_in(std::string(folder).append("/").append(vram));
        if (bytes >= inventory.settings.health.foreign_memory) uses.push_back({gpu, *pid, memory_text(bytes)});
      }
    }
  }
}

/// The cards with so much memory in use that it is worth reading every process's descriptors.
Selection loaded_cards(const Inventory& inventory, const std::vector<bool>& wanted) {
  Selection cards;
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (wanted[index] && gpu.card &&
        number_in(gpu.sysfs + "/mem_info_vram_used") >= inventory.settings.health.foreign_memory) {
      cards.push_back(index);
    }
  }
  return cards;
}

using Descriptors = std::map<std::string, std::string>;

/// Each descriptor's number and path.
Descriptors descriptors_of(pid_t pid) {
  const std::string folder = "/proc/" + std::to_string(pid) + "/fd/";
  Descriptors open;
  for (const auto& descriptor : list_folder(folder)) {
    // Not stat: it would follow the link into whatever file system is behind it, which may hang.
    std::array<char, 64> target{};
    if (readlink((folder + descriptor).c_str(), target.data(), target.size() - 1) > 0) open[descriptor] = target.data();
  }
  return open;
}

/// The memory that a process holds through a render node; 0 if it has the card node open, as a display server does.
std::uint64_t graphics_memory(pid_t pid, const Gpu& gpu) {
  std::uint64_t bytes = 0;
  for (const auto& [descriptor, path] : descriptors_of(pid)) {
    if (gpu.card && gpu.card->path == path) return 0;
    if (gpu.render && gpu.render->path == path) {
      bytes = std::max(bytes, resident_vram(read_proc(pid, "fdinfo/" + descriptor).value_or("")));
    }
  }
  return bytes;
}

std::vector<Use> visible_graphics_use(const Inventory& inventory, const Selection& cards) {
  std::vector<Use> uses;
  for (const auto& name : cards.empty() ? Strings{} : list_folder("/proc")) {
    const auto pid = parse_number<pid_t>(name);
    if (!pid) continue;
    for (const std::size_t gpu : cards) {
      const std::uint64_t bytes = graphics_memory(*pid, inventory.gpus[gpu]);
      if (bytes >= inventory.settings.health.foreign_memory) uses.push_back({gpu, *pid, memory_text(bytes)});
    }
  }
  return uses;
}

void add_published_use(const Inventory& inventory, const Selection& cards, const Selection& asked,
                       std::vector<Use>& uses) {
  const auto text = cards.empty() ? std::nullopt : read_file(paths::graphics_use, mebibyte);
  if (!text) return;
  const Json published = parse_stored(*text, paths::graphics_use, graphics_use_format);
  for (const Json& entry : published.at("uses")) {
    const auto process = ProcessId::parse(text_member(entry, "process"));
    for (const std::size_t gpu : cards) {
      if (entry.at("what") == compute_context && contains(asked, gpu)) continue;  // we know better
      if (entry.at("gpu") == inventory.gpus[gpu].id.str() && process && look_at(*process).alive) {
        uses.push_back({gpu, process->pid, entry.at("what")});
      }
    }
  }
}

}  // namespace

std::string memory_text(std::uint64_t bytes) { return format_size(bytes) + " of its memory"; }

bool is_no_display_server(pid_t pid) {
  const Descriptors open = descriptors_of(pid);
  const auto is_card = [](const auto& entry) { return entry.second.starts_with("/dev/dri/card"); };
  return !open.empty() && std::ranges::none_of(open, is_card) && read_proc(pid, "comm") != "Xorg";
}

std::uint64_t resident_vram(std::string_view fdinfo) {
  for (const auto& line : split(fdinfo, '\n')) {
    const Strings parts = split(line, ':');
    if (parts.size() == 2 && (parts[0] == "drm-resident-vram" || parts[0] == "drm-memory-vram")) {
      return parse_size(parts[1]).value_or(0);
    }
  }
  return 0;
}

std::vector<Use> find_use(const Inventory& inventory, const std::vector<bool>& wanted, const Sightings& sightings) {
  std::vector<Use> uses;
  add_compute_use(inventory, wanted, uses);
  Selection cards = loaded_cards(inventory, wanted);
  // Where compute work already explains the memory, the slow search has nothing to add.
  for (const Use& use : uses) std::erase(cards, use.gpu);
  for (Use& use : visible_graphics_use(inventory, cards)) uses.push_back(std::move(use));
  for (const Use& use : sightings.uses) {
    if (wanted[use.gpu] && look_at(with_pid_alone(use.pid)).alive) uses.push_back(use);
  }
  for (std::size_t gpu = 0; gpu < inventory.gpus.size(); ++gpu) {
    if (wanted[gpu] && nvidia::is_compute_gpu(inventory.gpus[gpu])) add_once(cards, gpu);
  }
  add_published_use(inventory, cards, sightings.asked, uses);
  return uses;
}

void publish_use(const Inventory& inventory, const Sightings& sightings) {
  Json uses = Json::array();
  const std::vector<bool> all(inventory.gpus.size(), true);
  std::vector<Use> found = visible_graphics_use(inventory, loaded_cards(inventory, all));
  found.insert(found.end(), sightings.uses.begin(), sightings.uses.end());
  for (const Use& use : found) {
    try {
      uses.push_back(
          {{"gpu", inventory.gpus[use.gpu].id.str()}, {"process", identify(use.pid).str()}, {"what", use.what}});
    } catch (const Error&) {
      continue;  // it has just ended
    }
  }
  replace_file(paths::graphics_use, dump_json({{"format", graphics_use_format}, {"uses", uses}}));
}

}  // namespace gpuslot
