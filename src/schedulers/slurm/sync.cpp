#include <cstdlib>

#include "schedulers/slurm/gres.hpp"
#include "schedulers/slurm/tools.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot::slurm {
namespace {

/// The start of the reason by which we know a drain as our own.
constexpr std::string_view our_reason = "gpuslot: ";

std::string ask_slurm(const Strings& command) {
  const auto output = output_of(command);
  if (!output) throw Error(quote(join(command, " ")) + " failed. Is slurmctld running, and is this root?");
  return std::string(trim(*output));
}

struct NodeState {
  bool is_down = false;  ///< or failing
  bool is_drained = false;
  std::string reason;
};

/// Asks scontrol for a node's state. The output has lines such as "   State=IDLE+DRAIN ThreadsPerCore=1 …" and
/// "   Reason=TEXT [USER@TIME]".
NodeState state_of_node(const std::string& node) {
  NodeState state;
  for (const auto& each : split(ask_slurm({"scontrol", "show", "node", node}), '\n')) {
    const std::string line(trim(each));
    if (line.starts_with("Reason=")) state.reason = line.substr(7, line.rfind(" [") - 7);
    if (!line.starts_with("State=")) continue;
    const std::string flags = line.substr(0, line.find(' '));
    state.is_drained = flags.find("DRAIN") != std::string::npos;
    state.is_down = flags.starts_with("State=DOWN") || flags.find("FAIL") != std::string::npos;
  }
  return state;
}

/// Returns the first reason why Slurm may not have one of its GPUs, or "" if there is none.
std::string reason_to_drain(HostStatus host, const std::string& node) {
  const LiveFiles files;
  const char* main_file = std::getenv("SLURM_CONF");
  const GresFile gres =
      read_gres(files, config_directory(files, main_file == nullptr ? "" : main_file).value_or("/etc/slurm"), node);
  if (gres.gpus.empty() && !gres.detects)
    throw Error(fmt::format("{} gives the node '{}' no GPU. See: gpuslot export slurm", gres.path, node));
  // The timer's probe is over in seconds, which is not worth a drain.
  std::erase_if(host.leases, [](const Lease& lease) { return lease.holder.kind == HolderKind::probe; });
  const Selection offered = host.inventory.offered();
  for (const std::size_t gpu : managed_gpus(host.inventory, gres)) {
    const std::string reason = contains(offered, gpu) ? reason_to_withhold(host, gpu, scheduler_name) : "";
    if (!reason.empty()) return fmt::format("{} is {}", host.inventory.describe({gpu}), reason);
  }
  for (const Gres& line : gres.gpus) {
    try {
      if (!line.files.empty()) gpu_of(host.inventory, line);
    } catch (const Error&) {
      return line.files[0] + " is missing, or no longer one GPU's";
    }
  }
  return "";
}

}  // namespace

bool sync_node(const HostStatus& host, const std::string& node, const SyncReport& report) {
  std::string reason = printable(reason_to_drain(host, node)).substr(0, 200);
  std::erase(reason, '"');  // scontrol would read it as a quote
  const NodeState state = state_of_node(node);
  // Somebody else's drain or outage is left alone. Our reason would replace theirs, and we would later resume the node.
  if ((state.is_down || state.is_drained) && !state.reason.starts_with(our_reason)) return false;
  if (reason.empty() && !state.is_drained) return false;
  if (!reason.empty() && state.is_drained && state.reason.substr(our_reason.size()) == reason) return false;
  const char* change = "State=DRAIN";
  // RESUME would bring back a node that has gone down meanwhile.
  if (reason.empty()) change = state.is_down ? "State=UNDRAIN" : "State=RESUME";
  Strings command{"scontrol", "update", "NodeName=" + node, change};
  if (!reason.empty()) command.push_back(fmt::format("Reason={}{}", our_reason, reason));
  // Without accounting, Slurm 24.11 goes on showing the last reason, and it ignores an empty one.
  if (reason.empty() && !state.is_down) command.emplace_back("Reason=given back by gpuslot");
  ask_slurm(command);
  report(reason.empty() ? node + " is given back" : fmt::format("{} is drained: {}", node, reason));
  return true;
}

}  // namespace gpuslot::slurm
