// `sync htcondor`. It keeps no state of its own: each round compares the slots with what the startd says that it has.
#include <algorithm>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "export/htcondor.hpp"
#include "health/nvml.hpp"
#include "inventory/store.hpp"
#include "leases/overview.hpp"
#include "leases/sleeper.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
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
      for (const auto& id : htcondor::split_ids(index < cells.size() ? cells[index] : "")) {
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
      return given->scheduler == "HTCondor" && contains(inventory.find(given->gpus), gpu);
    }
  } catch (const Error&) {
    return false;
  }
  // It may have cleared its environment. One that has just ended is nobody's.
  return !read_proc(pid, "comm") ||
         std::ranges::any_of(ancestors, [](pid_t ancestor) { return read_proc(ancestor, "comm") == "condor_starter"; });
}

/// Why HTCondor may not have this GPU; "" if it may.
std::string reason_to_withhold(const Inventory& inventory, const Overview& overview, std::size_t gpu) {
  const Condition& condition = overview.condition(gpu);
  if (condition.state > State::foreign) return state_name(condition.state);
  for (const Claim* lease : overview.holders(gpu)) {
    if (!lease->allocation || lease->allocation->scheduler != "HTCondor") return "leased to " + lease->holder();
  }
  for (const pid_t pid : condition.processes) {
    if (!is_htcondors(inventory, gpu, pid)) return "in foreign use by process " + std::to_string(pid);
  }
  return "";
}

std::string default_file() {
  const Strings folders = htcondor::split_ids(output_of({"condor_config_val", "LOCAL_CONFIG_DIR"}).value_or(""));
  if (folders.empty()) throw Error("HTCondor has no LOCAL_CONFIG_DIR. Fix: name a file that it reads, with --output");
  return folders.back() + "/zz-gpuslot-offline.conf";
}

std::string startd_address() {
  const std::string file = condor({"condor_config_val", "STARTD_ADDRESS_FILE"});
  const Strings lines = split(read_attribute(file).value_or(""), '\n');
  if (lines.empty() || !lines[0].starts_with('<'))
    throw Error("the startd is not running: " + quote(file) + " has no address");
  return lines[0];
}

/// Returns whether it changed anything.
bool sync_once(const std::string& file, Alarms& alarms) {
  const std::string address = startd_address();
  const Startd startd = ask_startd(address);
  const Inventory inventory = load_inventory();
  const Sightings sightings = ask_nvml(inventory);
  const Claims claims = Table(Table::Access::read).read_leases();
  const Overview overview(inventory, claims, Overview::Detail::to_show, sightings);
  for (const Claim& lease : claims.leases) alarms.when_over(lease);

  std::map<std::string, std::string> reasons;
  for (const auto& id : startd.detected) {
    reasons[id] = "in no slot now";
    try {
      reasons[id] = reason_to_withhold(inventory, overview, htcondor::gpus_called(inventory, id).at(0));
    } catch (const Error&) {
      if (id.starts_with("CUDA") || id.starts_with("OCL")) {
        throw Error("cannot tell which GPU HTCondor calls " + quote(id) + ". See: gpuslot export htcondor --config");
      }
    }
  }
  Strings offline;
  for (const auto& [id, reason] : reasons) {
    if (!reason.empty()) offline.push_back(id);
  }
  replace_file(file, "# Written by gpuslot sync htcondor.\n" + std::string(htcondor::offline_knob) + " = " +
                         join(offline, ", ") + "\n");
  const Ids wanted(offline.begin(), offline.end());
  if (wanted == startd.offline) return false;

  condor({"condor_reconfig", "-addr", address});
  for (const Duration deadline = uptime() + std::chrono::seconds(20); ask_startd(address).offline != wanted;
       usleep(100000)) {
    if (uptime() < deadline) continue;
    throw Error("the startd has not taken up " + quote(file) + ". It must read that file last, and must have started " +
                "with the configuration from: gpuslot export htcondor --config");
  }
  for (const auto& [id, reason] : reasons) {
    if (wanted.contains(id) == startd.offline.contains(id)) continue;
    print(printable(join({id, reason.empty() ? "is given back" : "is taken away: " + reason}, " ")) + "\n");
  }
  return true;
}

}  // namespace

int sync_htcondor(bool watch, const std::string& output) {
  const std::string file = output.empty() ? default_file() : output;
  Sleeper sleeper;
  for (std::string last_error;;) {
    // Foreign use, a fault and a new startd send no event.
    Alarms alarms{.whole_table = true, .new_claims = true, .time = uptime() + between_looks};
    try {
      if (!sync_once(file, alarms) && !watch) print("HTCondor has the right GPUs already.\n");
      last_error.clear();
    } catch (const Error& error) {
      if (!watch) throw;
      if (std::exchange(last_error, error.what()) != error.what()) tell(error.what());
    }
    if (!watch) return 0;
    sleeper.sleep(alarms);
  }
}

}  // namespace gpuslot::cli
