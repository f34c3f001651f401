#include "schedulers/htcondor/sync.hpp"

#include <algorithm>

#include "health/host_status.hpp"
#include "leases/sleeper.hpp"
#include "schedulers/allocation.hpp"
#include "schedulers/htcondor/export.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot::htcondor {
namespace {

using Ids = std::set<std::string>;
constexpr Duration between_looks = std::chrono::seconds(5);

std::string condor(const Strings& command) {
  const auto output = output_of(command);
  if (!output) throw Error(quote(join(command, " ")) + " failed. Is HTCondor running, and on PATH?");
  return std::string(trim(*output));
}

struct Startd {
  Ids detected;
  Ids offline;
};

/// From the startd itself, since the collector's copy lags.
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

/// A job of HTCondor's that strays onto another GPU is foreign there.
bool is_htcondors(const Inventory& inventory, std::size_t gpu, pid_t pid) {
  const std::vector<pid_t> ancestors = lineage(pid);
  try {
    if (const auto given = find_allocation(ancestors, inventory)) {
      return given->scheduler == scheduler_name && contains(inventory.find(given->gpus), gpu);
    }
  } catch (const Error&) {
    return false;
  }
  // It may have cleared its environment. One that has just ended is nobody's.
  return !read_proc(pid, "comm") ||
         std::ranges::any_of(ancestors, [](pid_t ancestor) { return read_proc(ancestor, "comm") == "condor_starter"; });
}

/// Why HTCondor may not have this GPU; "" if it may.
std::string reason_to_withhold(const HostStatus& host, std::size_t gpu) {
  const Inventory& inventory = host.inventory;
  const Condition& condition = host.conditions[gpu];
  if (condition.state > State::foreign) return state_name(condition.state);
  const Overview overview = host.overview();
  for (const Lease* lease : overview.holders(gpu)) {
    const auto& allocation = lease->needs.allocation;
    if (!allocation || allocation->scheduler != scheduler_name) return "leased to " + lease->describe();
  }
  for (const pid_t pid : condition.foreign_processes) {
    if (!is_htcondors(inventory, gpu, pid)) return fmt::format("in foreign use by process {}", pid);
  }
  return "";
}

std::string default_file() {
  const Strings folders = split_ids(output_of({"condor_config_val", "LOCAL_CONFIG_DIR"}).value_or(""));
  if (folders.empty()) throw Error("HTCondor has no LOCAL_CONFIG_DIR. Fix: name a file that it reads, with --output");
  return folders.back() + "/zz-gpuslot-offline.conf";
}

std::string startd_address() {
  const std::string file = condor({"condor_config_val", "STARTD_ADDRESS_FILE"});
  const Strings lines = split(read_attribute(file).value_or(""), '\n');
  if (lines.empty() || !lines[0].starts_with('<'))
    throw Error(fmt::format("the startd is not running: '{}' has no address", file));
  return lines[0];
}

/// Returns whether it changed anything.
bool sync_once(const std::string& file, Watch& changes, const std::function<void(const std::string&)>& report) {
  const std::string address = startd_address();
  const Startd startd = ask_startd(address);
  const HostStatus host = observe_host();
  for (const Lease& lease : host.table.leases) changes.until_ended(lease);

  std::map<std::string, std::string> reasons;
  for (const auto& id : startd.detected) {
    reasons[id] = "in no slot now";
    try {
      reasons[id] = reason_to_withhold(host, gpus_called(host.inventory, id).at(0));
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
  for (const Duration deadline = uptime() + std::chrono::seconds(20); ask_startd(address).offline != wanted;
       usleep(100000)) {
    if (uptime() < deadline) continue;
    throw Error(
        fmt::format("the startd has not taken up '{}'. It must read that file last, and must have started with the "
                    "configuration from: gpuslot export htcondor --config",
                    file));
  }
  for (const auto& [id, reason] : reasons) {
    if (wanted.contains(id) == startd.offline.contains(id)) continue;
    report(reason.empty() ? id + " is given back" : fmt::format("{} is taken away: {}", id, reason));
  }
  return true;
}

}  // namespace

void sync(bool watch, const std::string& output, const std::function<void(const std::string&)>& report) {
  const std::string file = output.empty() ? default_file() : output;
  Sleeper sleeper;
  for (std::string last_error;;) {
    // Foreign use, a fault and a new startd send no event.
    Watch changes{.table = true, .time = uptime() + between_looks};
    try {
      if (!sync_once(file, changes, report) && !watch) report("HTCondor has the right GPUs already.");
      last_error.clear();
    } catch (const Error& error) {
      if (!watch) throw;
      if (std::exchange(last_error, error.what()) != error.what()) warn(error.what());
    }
    if (!watch) return;
    sleeper.sleep(changes, {.new_leases = true});
  }
}

}  // namespace gpuslot::htcondor
