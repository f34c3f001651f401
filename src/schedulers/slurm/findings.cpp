
#include <algorithm>
#include <cstdlib>

#include "hardware/vendor.hpp"
#include "inventory/request.hpp"
#include "schedulers/slurm/gres.hpp"
#include "schedulers/slurm/node.hpp"
#include "schedulers/slurm/tools.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot::slurm {
namespace {

/// Returns how a line of gres.conf differs from the GPU that has its files today, or "" if the line is right.
std::string difference(const Inventory& inventory, const Gres& gres, std::size_t index) {
  const Gpu& gpu = inventory.gpus[index];
  if (inventory.slots_of({index}).empty()) return fmt::format("it is {}, which is in no slot", gpu.id.str());
  for (const Node& node : gpu.nodes()) {
    if (!contains(gres.files, node.path))
      return fmt::format("it leaves out {}, which every job can then open", node.path);
  }
  for (const Node& node : gpu.control) {
    if (contains(gres.files, node.path)) return fmt::format("it has {}, which the other GPUs need too", node.path);
  }
  // The next checks look for another GPU's values. A type or cores of the operator's own choosing are no mistake.
  const std::string type = lower(gres.line["type"]);
  const bool is_our_type = has_arch_prefix(type) || contains(mapped(inventory.gpus, type_of), type);
  if (is_our_type && type != type_of(gpu)) return "its files are now of type " + type_of(gpu);
  const auto given = parse_cpus(gres.line["cores"]).value_or(CpuSet{});
  const std::string cores = cores_of(gpu, LiveFiles());
  const bool is_near = given.empty() || cores.empty() || std::ranges::includes(parse_cpus(cores).value(), given);
  return is_near ? "" : "its files are now near the cores " + cores;
}

Strings differences(const Inventory& inventory, const GresFile& file) {
  Strings found;
  Selection listed;
  for (const Gres& gres : file.gpus) {
    try {
      const std::size_t gpu = gpu_of(inventory, gres);
      const std::string text = contains(listed, gpu) ? "that GPU is listed twice" : difference(inventory, gres, gpu);
      if (!text.empty()) found.push_back(fmt::format("{}: {}", gres.line.place, text));
      listed.push_back(gpu);
    } catch (const Error& error) {
      found.emplace_back(error.what());
    }
  }
  for (const std::size_t gpu : gpus_for_schedulers(inventory)) {
    if (contains(listed, gpu) || inventory.gpus[gpu].missing) continue;
    found.push_back(inventory.describe({gpu}) + " is in no line, so every job can open it");
  }
  return found;
}

std::string from_environment(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

}  // namespace

void examine(const Inventory& inventory, Findings& findings) {
  const LiveFiles host;
  const auto directory = config_directory(host, from_environment("SLURM_CONF", ""));
  if (!directory || inventory.slots.empty()) return;
  const std::string main_file = from_environment("SLURM_CONF", *directory + "/slurm.conf");
  const auto settings = read_lines(host, main_file);
  const std::string node = this_node();
  const GresFile gres = read_gres(host, *directory, node);
  if (gres.gpus.empty() && !gres.detects && !contains(split(setting(settings, "grestypes"), ','), "gpu")) return;

  const std::string restart = " && sudo systemctl restart slurmd";
  const std::string cgroup_file = *directory + "/cgroup.conf";
  if (!constrains_devices(host, *directory)) {
    findings.push_back(
        {cgroup_file + " lacks ConstrainDevices=yes, so a Slurm job can use every GPU",
         fmt::format("printf '\\nConstrainDevices=yes\\n' | sudo tee -a {}{}", shell_word(cgroup_file), restart)});
  }
  if (!settings.empty() && setting(settings, "taskplugin").find("cgroup") == std::string::npos) {
    findings.push_back({main_file + " lacks TaskPlugin=task/cgroup, without which ConstrainDevices does nothing",
                        fmt::format("sudoedit {}{}", shell_word(main_file), restart)});
  }
  if (gres.detects) return;
  const Strings wrong = differences(inventory, gres);
  if (wrong.empty()) return;
  // A file that other nodes share must not be overwritten with this node's lines.
  const auto lines = read_lines(host, gres.path);
  const bool shared = std::ranges::any_of(lines, [](const Line& line) { return line.words.contains("nodename"); });
  findings.push_back({fmt::format("{} does not match this host: {}{}", gres.path, wrong[0],
                                  wrong.size() > 1 ? fmt::format(" (and {} more)", wrong.size() - 1) : ""),
                      (shared ? fmt::format("gpuslot export slurm --node {} && sudoedit ", shell_word(node))
                              : "sudo gpuslot export slurm --output ") +
                          shell_word(gres.path) + restart});
}

}  // namespace gpuslot::slurm
