// The inventory in Slurm's words.
#include <algorithm>

#include "hardware/vendor.hpp"
#include "inventory/request.hpp"
#include "schedulers/slurm/tools.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot::slurm {
namespace {

struct Socket {
  CpuSet cpus;
  std::set<std::string> cores;
};

/// Returns the host's sockets in Slurm's order, which is that of their first CPUs.
std::vector<Socket> sockets_of(const HostFiles& host) {
  const std::string directory = "/sys/devices/system/cpu/";
  std::vector<Socket> sockets;
  std::map<std::string, std::size_t> places;
  for (const unsigned cpu : parse_cpus(host.read(directory + "online").value_or("")).value_or(CpuSet{})) {
    const std::string topology = fmt::format("{}cpu{}/topology/", directory, cpu);
    const auto [place, is_new] =
        places.emplace(host.read(topology + "physical_package_id").value_or(""), sockets.size());
    if (is_new) sockets.emplace_back();
    Socket& socket = sockets[place->second];
    socket.cpus.insert(cpu);
    socket.cores.insert(host.read(topology + "thread_siblings_list").value_or(std::to_string(cpu)));
  }
  return sockets;
}

/// Returns the layout of sockets, cores and threads for the node's line in slurm.conf, or "" if the layout is uneven or
/// not known. slurmd refuses Cores that the node's line does not account for.
std::string layout_of(const std::vector<Socket>& sockets) {
  const auto is_like_first = [&](const Socket& socket) {
    return socket.cpus.size() == sockets[0].cpus.size() && socket.cores.size() == sockets[0].cores.size() &&
           socket.cpus.size() % socket.cores.size() == 0;
  };
  if (sockets.empty() || !std::ranges::all_of(sockets, is_like_first)) return "";
  return fmt::format(" Sockets={} CoresPerSocket={} ThreadsPerCore={}", sockets.size(), sockets[0].cores.size(),
                     sockets[0].cpus.size() / sockets[0].cores.size());
}

/// Returns the cores near a GPU, as Slurm numbers them. Slurm counts cores socket by socket, whatever Linux calls their
/// CPUs, and wants whole sockets.
std::string cores_near(const Gpu& gpu, const std::vector<Socket>& sockets) {
  const CpuSet near = parse_cpus(gpu.local_cpus).value_or(CpuSet{});
  CpuSet cores;
  unsigned next = 0;
  for (const Socket& socket : sockets) {
    const bool is_near = std::ranges::any_of(socket.cpus, [&](unsigned cpu) { return near.contains(cpu); });
    for (std::size_t core = 0; core < socket.cores.size(); ++core, ++next) {
      if (is_near) cores.insert(next);
    }
  }
  return layout_of(sockets).empty() ? "" : format_cpus(cores);
}

/// Returns the GPUs to export. GPUs of one type stand together, as Slurm needs, and otherwise keep their runtime's
/// order.
Selection exported_gpus(const Inventory& inventory, Strings& warnings) {
  const Selection given = gpus_for_schedulers(inventory);
  Selection gpus;
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    const bool offered = !inventory.slots_of({index}).empty();
    if (gpu.npu || gpu.vfio) continue;
    if (offered && !contains(given, index)) {
      warnings.push_back(inventory.describe({index}) +
                         " is integrated; leaving it out. To export it, put it in a pool");
      continue;
    }
    if (offered && !gpu.missing) gpus.push_back(index);
    if (offered && gpu.missing) warnings.push_back(inventory.describe({index}) + " is missing; leaving it out");
    if (!offered && !gpu.missing) {
      warnings.push_back(fmt::format(
          "{} is in no slot, so Slurm will not hide it from jobs. They should start with: eval \"$(gpuslot env)\"",
          gpu.id.str()));
    }
  }
  const auto runtime_order = [&](std::size_t gpu) {
    return std::pair(vendor_order(inventory.gpus[gpu]), inventory.gpus[gpu].host_index);
  };
  std::ranges::stable_sort(gpus, {}, runtime_order);
  const Strings types = mapped(gpus, [&](std::size_t gpu) { return type_of(inventory.gpus[gpu]); });
  std::ranges::stable_sort(gpus, {},
                           [&](std::size_t gpu) { return std::ranges::find(types, type_of(inventory.gpus[gpu])); });
  return gpus;
}

/// Returns the Flags for gres.conf. Slurm sets a node's variables for all of its GPUs alike, and names each flag after
/// a vendor. A vendor gets no flag if gpuslot gives its runtime no indices.
std::string flags_of(const Inventory& inventory, const Selection& gpus) {
  Strings flags;
  for (const std::size_t gpu : gpus) {
    if (inventory.gpus[gpu].host_index) add_once(flags, inventory.gpus[gpu].vendor + "_gpu_env");
  }
  return flags.empty() ? "no_gpu_env" : join(flags, ",");
}

}  // namespace

std::string type_of(const Gpu& gpu) {
  std::string type = lower(gpu.arch.empty() ? gpu.model : gpu.arch);
  for (char& letter : type) letter = is_made_of({&letter, 1}, "-.") ? letter : '_';
  // Slurm would read a type that starts with a digit as a count.
  if (type.find_first_of("abcdefghijklmnopqrstuvwxyz") != 0) type.insert(0, gpu.vendor + "_");
  return gpu.id.partition ? type + "_part" : type;
}

std::string cores_of(const Gpu& gpu, const HostFiles& host) { return cores_near(gpu, sockets_of(host)); }

Export export_inventory(const Inventory& inventory, const HostFiles& host, const std::string& node, bool shared) {
  Export made{.cgroup = {"ConstrainDevices=yes"}};
  const Selection gpus = exported_gpus(inventory, made.warnings);
  if (gpus.empty()) throw Error("this host has no GPU to give to Slurm. See: gpuslot list");
  const std::vector<Socket> sockets = sockets_of(host);
  const std::string flags = flags_of(inventory, gpus);
  std::vector<std::pair<std::string, unsigned>> counts;
  for (const std::size_t index : gpus) {
    const Gpu& gpu = inventory.gpus[index];
    const std::string type = type_of(gpu);
    if (counts.empty() || counts.back().first != type) counts.emplace_back(type, 0);
    ++counts.back().second;
    // Control nodes stay out: Slurm denies a job every file of the GPUs that are not its own.
    const Strings files = mapped(gpu.nodes(), [](const Node& each) { return each.path; });
    const Strings links = mapped(gpus, [&](std::size_t other) {
      if (other == index) return std::string("-1");
      const bool is_linked = gpu.hive != 0 && gpu.hive == inventory.gpus[other].hive;
      return std::string(is_linked ? "1" : "0");
    });
    Strings words{"Name=gpu", "Type=" + type, (files.size() > 1 ? "MultipleFiles=" : "File=") + join(files, ",")};
    if (shared) words.insert(words.begin(), "NodeName=" + node);
    if (const std::string cores = cores_near(gpu, sockets); !cores.empty()) words.push_back("Cores=" + cores);
    words.insert(words.end(), {"Links=" + join(links, ","), "Flags=" + flags});
    made.gres.insert(made.gres.end(), {"# " + printable(inventory.describe({index})), join(words, " ")});
  }
  const Strings gres =
      mapped(counts, [](const auto& each) { return fmt::format("gpu:{}:{}", each.first, each.second); });
  made.slurm = {"GresTypes=gpu", "SelectType=select/cons_tres", "ProctrackType=proctrack/cgroup",
                "TaskPlugin=task/cgroup",
                fmt::format("NodeName={}{} Gres={}", node, layout_of(sockets), join(gres, ","))};
  return made;
}

}  // namespace gpuslot::slurm
