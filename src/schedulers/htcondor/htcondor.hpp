// The inventory in HTCondor's words, and `sync htcondor`.
#pragma once

#include <string>

#include "schedulers/scheduler_tools.hpp"

namespace gpuslot::htcondor {

constexpr const char* scheduler_name = "HTCondor";
constexpr const char* offline_knob = "OFFLINE_MACHINE_RESOURCE_GPUs";
constexpr const char* overwrite_knob = "AUTO_SET_NVIDIA_VISIBLE_DEVICES";
/// What a job with no GPU is assigned, under our configuration.
constexpr const char* no_gpu = "none";

/// Returns HTCondor's id for each GPU that it is given, by position in the inventory. Each id is a value that the
/// vendor's variable takes, since HTCondor's own rewriting of ids leaves them as they are.
std::map<std::size_t, std::string> gpu_ids(const Inventory& inventory);

/// Returns the text that the startd reads, once, from MACHINE_RESOURCE_INVENTORY_GPUs.
std::string inventory_ad(const Inventory& inventory, Strings& warnings);

/// Returns the text of a file for HTCondor's config.d. `program` is the path of gpuslot.
std::string configuration(const Inventory& inventory, const std::string& program, const std::string& wrapper);

/// Returns the GPUs that a value of AssignedGPUs names. Throws rather than guess.
Selection gpus_called(const Inventory& inventory, const std::string& ids);

/// Splits a list whose entries are separated by commas or blanks.
Strings split_ids(const std::string& ids);

/// Runs `sync htcondor`, which keeps up to date the list of GPUs that HTCondor may not use. The list is in the file
/// that --output names, or else in a file in HTCondor's LOCAL_CONFIG_DIR.
void sync(const OptionValues& options, const SyncReport& report, SyncReclaim reclaim);

}  // namespace gpuslot::htcondor
