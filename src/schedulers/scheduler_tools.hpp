// What only the command needs of a scheduler.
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
/// Has leftovers that do not use these GPUs give them up.
using SyncReclaim = void (*)(const Inventory& inventory, const Selection& gpus);

struct SchedulerTools {
  const char* name;  ///< on the command line

  SchedulerCommand export_command;  ///< it gets --output besides
  std::string (*export_text)(const Inventory& inventory, const OptionValues& options, Strings& warnings) = nullptr;

  SchedulerCommand sync_command;
  void (*sync)(const OptionValues& options, const SyncReport& report, SyncReclaim reclaim) = nullptr;

  /// For `doctor`.
  void (*examine)(const Inventory& inventory, Findings& findings) = [](const Inventory&, Findings&) {};
};

/// In the order of schedulers().
std::span<const SchedulerTools> scheduler_tools();

}  // namespace gpuslot
