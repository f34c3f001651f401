#pragma once

#include <functional>

#include "hardware/kernel_log.hpp"
#include "inventory/inventory.hpp"
#include "sys/clock.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// A reset that takes longer than this counts as a fault, until the reset ends.
constexpr Duration time_to_reset = std::chrono::seconds(20);

/// Root's reader of the kernel's log. It has no records where /dev/kmsg cannot be read.
class KernelLog {
 public:
  KernelLog();

  /// Reads the new records, and returns the position of the log's end, for `since`. The position is valid until the
  /// next call of catch_up.
  std::size_t read_on();
  /// Returns what the records from `place` onwards say of the GPU's card.
  [[nodiscard]] CardNews since(std::size_t place, const Gpu& gpu) const;

  /// Marks each card that has a new fault, lifts the marks that the kernel's log has set on cards that are now cured,
  /// and logs both. Each record of this boot counts once. Returns the GPUs that were marked.
  Selection count(const Inventory& inventory);
  /// Ensures that no record written so far will count against these GPUs. The caller must hold the operator's lock.
  void forgive(const Inventory& inventory, const Selection& gpus);

  /// Returns whether one of these GPUs is in a reset that may still end in time.
  bool is_resetting(const Inventory& inventory, const Selection& gpus);
  /// Waits until is_resetting is false or `give_way` returns true, but no longer than time_to_reset.
  void await_resets(const Inventory& inventory, const Selection& gpus, const std::function<bool()>& give_way = {});
  /// Counts the new records, and then drops all records so that a long-lived reader does not grow. They are kept while
  /// a reset or a recent bus error may still have more records to come. Returns whether a reset is under way.
  bool catch_up(const Inventory& inventory);

  /// Returns the records about these GPUs from the uptime `start` onwards, as a bounded number of lines that are safe
  /// to print.
  Strings messages_about(const Inventory& inventory, const Selection& gpus, Duration start);

 private:
  Duration uptime_of(const KernelRecord& record);
  bool is_young(const KernelRecord* reset) { return reset != nullptr && uptime() < uptime_of(*reset) + time_to_reset; }

  Fd file_;
  std::vector<KernelRecord> records_;
  std::optional<Duration> clock_lead_;  ///< how far the kernel's clock is ahead of our uptime
};

/// Sets space aside, so that records can be counted on a full disk. `setup` calls this under the operator's lock.
void prepare_counting();

/// Returns whether the kernel has given up on one of these cards in this boot. Only a later record of the kernel's, or
/// the operator, ends that state.
bool is_given_up(const Inventory& inventory, const Selection& gpus);

/// Records that a probe has lifted a mark which the kernel's log had set for this reason. The caller must hold the
/// operator's lock.
void note_overruled(const Inventory& inventory, const Selection& gpus, const std::string& reason);
/// Returns, by card, the last reason that was given to note_overruled in this boot.
std::map<std::string, std::string> overruled_faults();

constexpr const char* kernel_log_file = "/dev/kmsg";

}  // namespace gpuslot
