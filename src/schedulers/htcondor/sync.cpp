// `sync htcondor`. It keeps no state of its own: each round compares the slots with what the startd says that it has.

#include "schedulers/sync.hpp"

#include "schedulers/htcondor/htcondor.hpp"
#include "schedulers/scheduler.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"

namespace gpuslot::htcondor {
namespace {

using Ids = std::set<std::string>;

std::string condor(const Strings& command) {
  const auto output = output_of(command);
  if (!output) throw Error(quote(join(command, " ")) + " failed. Is HTCondor running, and on PATH?");
  return std::string(trim(*output));
}

struct Startd {
  Ids detected;
  Ids offline;
};

/// Asks which GPUs the startd has and which are offline. The startd itself is asked, since the collector's copy lags.
Startd ask_startd(const std::string& address) {
  const Strings rows =
      split(condor({"condor_status", "-direct", address, "-af:t", "DetectedGPUs", "OfflineGPUs"}), '\n');
  const auto column = [&](std::size_t index) {
    Ids ids;
    for (const auto& row : rows) {
      const Strings cells = split(row, '\t');
      for (const auto& id : split_ids(index < cells.size() ? cells[index] : "")) {
        if (id != "undefined" && is_made_of(id, "_-")) ids.insert(id);
      }
    }
    return ids;
  };
  return {column(0), column(1)};
}

std::string default_file() {
  const Strings directories = split_ids(output_of({"condor_config_val", "LOCAL_CONFIG_DIR"}).value_or(""));
  if (directories.empty()) throw Error("HTCondor has no LOCAL_CONFIG_DIR", "name a file that it reads, with --output");
  return directories.back() + "/zz-gpuslot-offline.conf";
}

std::string startd_address() {
  const std::string file = condor({"condor_config_val", "STARTD_ADDRESS_FILE"});
  const Strings lines = split(read_attribute(file).value_or(""), '\n');
  if (lines.empty() || !lines[0].starts_with('<'))
    throw Error(fmt::format("the startd is not running: '{}' has no address", file), "sudo systemctl start condor");
  return lines[0];
}

/// Writes the list of offline GPUs to `file`, and has the startd take it up. Returns whether the startd's list had to
/// change.
bool sync_once(const std::string& file, const HostStatus& host, const SyncReport& report) {
  const std::string address = startd_address();
  const Startd startd = ask_startd(address);

  std::map<std::string, std::string> reasons;
  for (const auto& id : startd.detected) {
    reasons[id] = "in no slot now";
    try {
      reasons[id] = reason_to_withhold(host, gpus_called(host.inventory, id).at(0), scheduler_name);
    } catch (const Error&) {
      if (id.starts_with("CUDA") || id.starts_with("OCL")) {
        throw Error(
            fmt::format("cannot tell which GPU HTCondor calls '{}'. See: gpuslot export htcondor --config", id));
      }
    }
  }
  Strings offline;
  for (const auto& [id, reason] : reasons) {
    if (!reason.empty()) offline.push_back(id);
  }
  replace_file(file, fmt::format("# Written by gpuslot sync htcondor.\n{} = {}\n", offline_knob, join(offline, ", ")));
  const Ids wanted(offline.begin(), offline.end());
  if (wanted == startd.offline) return false;

  condor({"condor_reconfig", "-addr", address});
  const Duration deadline = uptime() + std::chrono::seconds(20);
  while (ask_startd(address).offline != wanted) {
    if (uptime() >= deadline) {
      throw Error(
          fmt::format("the startd has not taken up '{}'. It must read that file last, and must have started with the "
                      "configuration from: gpuslot export htcondor --config",
                      file));
    }
    usleep(100000);
  }
  for (const auto& [id, reason] : reasons) {
    if (wanted.contains(id) == startd.offline.contains(id)) continue;
    report(reason.empty() ? id + " is given back" : fmt::format("{} is taken away: {}", id, reason));
  }
  return true;
}

}  // namespace

void sync(const OptionValues& options, const SyncReport& report, SyncReclaim reclaim) {
  const std::string output = value_of(options, "--output");
  const std::string file = output.empty() ? default_file() : output;
  run_sync(scheduler_name, options, report, reclaim,
           [&](const HostStatus& host) { return sync_once(file, host, report); });
}

}  // namespace gpuslot::htcondor
