// Where each probe has passed, and what follows from that: which probe a GPU gets, and whether its failure counts.
#pragma once

#include <functional>

#include "inventory/inventory.hpp"

namespace gpuslot {

/// The record of the built-in probe on one GPU.
struct BuiltinRecord {
  std::string passed_with;  ///< the versions with which the probe last passed
  bool does_work = false;   ///< whether that pass did work on the card, rather than only querying it
  std::string tried_with;   ///< the versions and the boot, if the probe has been unusable since its last pass
  std::string problem;      ///< why the probe was unusable, with its output
};

struct ProbeRecord {
  std::map<std::string, BuiltinRecord> builtin;  ///< by the GPUs' numbers
  /// The operator's probe for all vendors, and the sorts of GPU on which it has ever passed or failed.
  Strings command;
  Strings passed_on;
  Strings failed_on;

  [[nodiscard]] BuiltinRecord builtin_on(const Gpu& gpu) const;
  void set_builtin(const Gpu& gpu, BuiltinRecord record);
  /// Returns whether the operator's probe is a misfit for this GPU: the probe has passed on another sort of GPU, and
  /// has only ever failed on this sort.
  [[nodiscard]] bool is_misfit(const HealthSettings& health, const Gpu& gpu) const;
  /// Returns the GPU's configured probe, or the built-in probe if the configured one is a misfit.
  [[nodiscard]] Strings probe_of(const HealthSettings& health, const Gpu& gpu) const;
  void note_command(const HealthSettings& health, const Gpu& gpu, bool passed);
  /// Returns whether the operator's probe serves several sorts of GPU on this host, and has not been tried on this
  /// GPU's sort.
  [[nodiscard]] bool is_command_untried(const Inventory& inventory, const Gpu& gpu) const;
};

/// Returns the GPU's sort, which is its vendor's name, followed by " NPU" for an NPU.
std::string sort_of(const Gpu& gpu);

/// Returns the versions of the built-in probe, the kernel and the GPU's driver, as one text.
std::string versions_for(const Gpu& gpu);
/// Returns versions_for(gpu) and the boot id, as BuiltinRecord::tried_with stores them.
std::string versions_in_this_boot(const Gpu& gpu);

/// Loads the record, which any user may read. A damaged record is taken as empty, which condemns no card.
ProbeRecord load_probe_record();
/// Applies `change` to the stored record. It takes the operator's lock, so only root may call it.
void change_probe_record(const std::function<void(ProbeRecord&)>& change);

}  // namespace gpuslot
