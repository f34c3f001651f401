// The part of a scheduler's support that only the command needs.
#pragma once

#include <functional>
#include <span>

#include "inventory/inventory.hpp"
#include "sys/finding.hpp"

namespace gpuslot {

struct SchedulerOption {
  const char* names;       ///< "--output,-o"
  const char* value_name;  ///< null for a flag
  const char* help;
  Strings choices;
};

/// A subcommand of `export` or of `sync`.
struct SchedulerCommand {
  const char* help = nullptr;  ///< null if the scheduler has no such command
  std::vector<SchedulerOption> options;
};

/// The options that were given, by their first name.
using OptionValues = Variables;
using SyncReport = std::function<void(const std::string&)>;
/// Takes these GPUs back from leases that are kept only by leftover processes which do not use the GPUs.
using SyncReclaim = void (*)(const Inventory& inventory, const Selection& gpus);

struct SchedulerTools {
  const char* name;  ///< the scheduler's name on the command line

  SchedulerCommand export_command;  ///< --output is added to this command's options
  std::string (*export_text)(const Inventory& inventory, const OptionValues& options, Strings& warnings) = nullptr;

  SchedulerCommand sync_command;
  void (*sync)(const OptionValues& options, const SyncReport& report, SyncReclaim reclaim) = nullptr;

  /// Adds the findings of `doctor` about this scheduler.
  void (*examine)(const Inventory& inventory, Findings& findings) = [](const Inventory&, Findings&) {};
};

/// Returns each scheduler's tools, in the order of schedulers().
std::span<const SchedulerTools> scheduler_tools();

}  // namespace gpuslot
