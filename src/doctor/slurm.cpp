#include "export/slurm.hpp"

#include <algorithm>
#include <cstdlib>

#include "doctor/finding.hpp"
#include "export/gres.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// How a line differs from the GPU that its files are today; "" if it does not.
std::string difference(const Inventory& inventory, const slurm::Gres& gres, std::size_t index) {
  const Gpu& gpu = inventory.gpus[index];
  if (inventory.slots_of({index}).empty()) return "it is " + gpu.id.str() + ", which is in no slot";
  for (const Node& node : gpu.nodes()) {
    if (!contains(gres.files, node.path)) return "it leaves out " + node.path + ", which every job can then open";
  }
  for (const Node& node : gpu.control) {
    if (contains(gres.files, node.path)) return "it has " + node.path + ", which the other GPUs need too";
  }
  // Another GPU's values, where a type or cores of the operator's own choosing are no mistake.
  const std::string type = lower(gres.line["type"]);
  const bool is_our_type = type.starts_with("gfx") || std::ranges::any_of(inventory.gpus, [&](const Gpu& other) {
                             return slurm::type_of(other) == type;
                           });
  if (is_our_type && type != slurm::type_of(gpu)) return "its files are now of type " + slurm::type_of(gpu);
  const auto given = parse_cpus(gres.line["cores"]).value_or(CpuSet{});
  const std::string cores = slurm::cores_of(gpu, LiveFiles());
  const bool is_near = given.empty() || cores.empty() || std::ranges::includes(parse_cpus(cores).value(), given);
  return is_near ? "" : "its files are now near the cores " + cores;
}

Strings differences(const Inventory& inventory, const slurm::GresFile& file) {
  Strings found;
  Selection listed;
  for (const slurm::Gres& gres : file.gpus) {
    try {
      const std::size_t gpu = slurm::gpu_of(inventory, gres);
      const std::string text = contains(listed, gpu) ? "that GPU is listed twice" : difference(inventory, gres, gpu);
      if (!text.empty()) found.push_back(gres.line.place + ": " + text);
      listed.push_back(gpu);
    } catch (const Error& error) {
      found.emplace_back(error.what());
    }
  }
  for (const std::size_t gpu : inventory.offered()) {
    if (contains(listed, gpu) || inventory.gpus[gpu].missing || inventory.gpus[gpu].npu) continue;
    found.push_back(inventory.describe({gpu}) + " is in no line, so every job can open it");
  }
  return found;
}

std::string from_environment(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

}  // namespace

void examine_slurm(const Inventory& inventory, Findings& findings) {
  const LiveFiles host;
  const auto folder = slurm::config_folder(host, from_environment("SLURM_CONF", ""));
  if (!folder || inventory.slots.empty()) return;
  const std::string main_file = from_environment("SLURM_CONF", *folder + "/slurm.conf");
  const auto settings = slurm::read_lines(host, main_file);
  const slurm::GresFile gres =
      slurm::read_gres(host, *folder, from_environment("SLURMD_NODENAME", slurm::short_hostname()));
  if (gres.gpus.empty() && !gres.detects && !contains(split(slurm::setting(settings, "grestypes"), ','), "gpu")) return;

  const std::string restart = " && sudo systemctl restart slurmd";
  const std::string cgroup_file = *folder + "/cgroup.conf";
  if (!contains(std::array{"yes", "true", "up", "1"},
                slurm::setting(slurm::read_lines(host, cgroup_file), "constraindevices"))) {
    findings.push_back({cgroup_file + " lacks ConstrainDevices=yes, so a Slurm job can use every GPU",
                        "printf '\\nConstrainDevices=yes\\n' | sudo tee -a " + shell_word(cgroup_file) + restart});
  }
  if (!settings.empty() && slurm::setting(settings, "taskplugin").find("cgroup") == std::string::npos) {
    findings.push_back({main_file + " lacks TaskPlugin=task/cgroup, without which ConstrainDevices does nothing",
                        "sudoedit " + shell_word(main_file) + restart});
  }
  const Strings wrong = gres.detects ? Strings{"with AutoDetect it does not say which GPU has which index"}
                                     : differences(inventory, gres);
  if (wrong.empty()) return;
  // A file that other nodes share must not be overwritten with this one's lines.
  const auto lines = slurm::read_lines(host, gres.path);
  const bool shared =
      std::ranges::any_of(lines, [](const slurm::Line& line) { return line.words.contains("nodename"); });
  findings.push_back({gres.path + " does not match this host: " + wrong[0] +
                          (wrong.size() > 1 ? " (and " + std::to_string(wrong.size() - 1) + " more)" : ""),
                      (shared ? "gpuslot export slurm --node \"$(hostname -s)\" && sudoedit "
                              : "sudo gpuslot export slurm --output ") +
                          shell_word(gres.path) + restart});
}

}  // namespace gpuslot
