#include "hardware/drm_clients.hpp"

#include <algorithm>

#include "sys/file.hpp"
#include "sys/process.hpp"
#include "sys/units.hpp"

namespace gpuslot {

std::optional<Variables> open_nodes(pid_t pid, std::string_view prefix) {
  std::string path = fmt::format("/proc/{}/fd", pid);
  Strings numbers = list_directory(path);
  if (numbers.empty()) {  // the process's main thread may have ended
    path = folder_with_files(pid) + "/fd";
    numbers = list_directory(path);
  }
  if (numbers.empty()) return std::nullopt;
  const Fd directory(open(path.c_str(), O_PATH | O_CLOEXEC));
  Variables found;
  for (const auto& number : numbers) {
    // stat would follow the link into whatever file system is behind it, and that file system may hang.
    std::array<char, 64> target{};
    if (readlinkat(directory.get(), number.c_str(), target.data(), target.size() - 1) < 0) continue;
    if (std::string_view(target.data()).starts_with(prefix)) found[number] = target.data();
  }
  return found;
}

std::vector<DrmClient> find_drm_clients(const std::vector<Gpu>& gpus, const Selection& wanted) {
  std::vector<DrmClient> clients;
  if (wanted.empty()) return clients;
  for (const auto& name : list_directory("/proc")) {
    const auto pid = parse_number<pid_t>(name);
    const auto open = pid ? open_nodes(*pid, "/dev/dri/") : std::nullopt;
    if (!open) continue;
    for (const std::size_t index : wanted) {
      const Gpu& gpu = gpus[index];
      DrmClient client{index, *pid};
      for (const auto& [number, path] : *open) {
        const bool is_card = gpu.card && gpu.card->path == path;
        const bool is_render = gpu.render && gpu.render->path == path;
        if (!is_card && !is_render) continue;
        client.display_server = client.display_server || is_card;
        client.memory = std::max(client.memory, resident_vram(fdinfo_of(*pid, number)));
      }
      if (client.memory > 0) clients.push_back(client);
    }
  }
  return clients;
}

std::uint64_t drm_memory_of(const std::vector<pid_t>& pids, const Gpu& gpu) {
  if (!gpu.render) return 0;
  std::map<std::string, std::uint64_t> by_client;
  for (const pid_t pid : pids) {
    for (const auto& [number, path] : open_nodes(pid, "/dev/dri/").value_or(Variables{})) {
      if (path != gpu.render->path) continue;
      const std::string fdinfo = fdinfo_of(pid, number);
      const std::size_t client = std::min(fdinfo.find("drm-client-id:"), fdinfo.size());
      std::uint64_t& bytes = by_client[fdinfo.substr(client, fdinfo.find('\n', client) - client)];
      bytes = std::max(bytes, resident_vram(fdinfo));
    }
  }
  std::uint64_t sum = 0;
  for (const auto& [client, bytes] : by_client) sum += bytes;
  return sum;
}

bool is_no_display_server(pid_t pid) {
  const auto cards = open_nodes(pid, "/dev/dri/card");
  return cards && cards->empty() && read_proc(pid, "comm") != "Xorg";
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

}  // namespace gpuslot
