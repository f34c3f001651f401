#include "schedulers/slurm/tools.hpp"

#include "schedulers/scheduler.hpp"
#include "schedulers/scheduler_tools.hpp"
#include "schedulers/slurm/gres.hpp"
#include "schedulers/slurm/node.hpp"
#include "sys/error.hpp"

namespace gpuslot::slurm {
namespace {

std::string lines(const Strings& texts, std::string_view prefix = "") {
  std::string text;
  for (const auto& line : texts) text += fmt::format("{}{}\n", prefix, line);
  return text;
}

std::string node_option(const OptionValues& options) {
  std::string node = value_of(options, "--node");
  if (node.empty()) node = this_node();
  if (!is_made_of(node, "_-.") || node.starts_with('-') || lower(node) == "all")
    throw Error(fmt::format("'{}' is not the name of one node. See: sinfo --Node", node), Exit::usage);
  return node;
}

void sync_with(const OptionValues& options, const SyncReport& report, SyncReclaim reclaim) {
  const std::string node = node_option(options);
  run_sync(scheduler_name, options, report, reclaim,
           [&](const HostStatus& host) { return sync_node(host, node, report); });
}

std::string export_text(const Inventory& inventory, const OptionValues& options, Strings& warnings) {
  const bool shared = !value_of(options, "--node").empty();
  const Export made = export_inventory(inventory, LiveFiles(), node_option(options), shared);
  warnings.insert(warnings.end(), made.warnings.begin(), made.warnings.end());
  const std::string file = value_of(options, "--for");
  if (file == "slurm.conf") return lines(made.slurm);
  if (file == "cgroup.conf") return lines(made.cgroup);
  return fmt::format(
      "# From: gpuslot export slurm. It goes with these lines in slurm.conf:\n{}# and in cgroup.conf:\n{}\n{}",
      lines(made.slurm, "#   "), lines(made.cgroup, "#   "), lines(made.gres));
}

}  // namespace

SchedulerTools tools() {
  return {.name = "slurm",
          .export_command =
              {"Print gres.conf, and the lines that go with it",
               {{"--node", "NAME", "Name this node in each line, for a file that nodes share"},
                {"--for", "TEXT", "Print the lines of this file", {"gres.conf", "slurm.conf", "cgroup.conf"}}}},
          .export_text = export_text,
          .sync_command = {"Drain this node while a GPU is not free for Slurm, and give it back",
                           {{"--watch", nullptr, "Keep doing so"},
                            {"--node", "NAME", "Its name in Slurm; by default, the one in slurm.conf"}}},
          .sync = sync_with,
          .examine = examine};
}

}  // namespace gpuslot::slurm
