// Where each probe has passed, and what follows from that: which probe a GPU gets, and whether its failure counts.
#pragma once

#include <functional>

#include "inventory/inventory.hpp"

namespace gpuslot {

/// The built-in probe on one GPU.
struct BuiltinRecord {
  std::string passed_with;  ///< the versions with which it last passed
  bool does_work = false;   ///< then; else it only queried the card
  std::string tried_with;   ///< the versions and the boot, if it has been of no use since
  std::string problem;      ///< with its output
};

struct ProbeRecord {
  std::map<std::string, BuiltinRecord> builtin;  ///< by the GPUs' numbers
  /// The operator's probe for all vendors, and the sorts of GPU on which it has ever passed or failed.
  Strings command;
  Strings passed_on;
  Strings failed_on;

  [[nodiscard]] BuiltinRecord builtin_on(const Gpu& gpu) const;
  void set_builtin(const Gpu& gpu, BuiltinRecord record);
  /// Whether the operator's probe passes on other vendors' cards, and has only ever failed on this one's.
  [[nodiscard]] bool is_misfit(const HealthSettings& health, const Gpu& gpu) const;
  /// As configured, or else the built-in one in the place of a misfit.
  [[nodiscard]] Strings probe_of(const HealthSettings& health, const Gpu& gpu) const;
  void note_command(const HealthSettings& health, const Gpu& gpu, bool passed);
  /// Whether the host has several sorts of GPU for the operator's probe, and it has not been tried on this one's.
  [[nodiscard]] bool is_command_untried(const Inventory& inventory, const Gpu& gpu) const;
};

/// Its vendor's name, with " NPU" after it for one of those.
std::string sort_of(const Gpu& gpu);

/// Those of the built-in probe, the kernel and the GPU's driver.
std::string versions_for(const Gpu& gpu);
/// For BuiltinRecord::tried_with.
std::string versions_in_this_boot(const Gpu& gpu);

/// Anyone may read it. One that is damaged is empty, which condemns nothing.
ProbeRecord load_probe_record();
/// For root. It takes the operator's lock.
void change_probe_record(const std::function<void(ProbeRecord&)>& change);

}  // namespace gpuslot
