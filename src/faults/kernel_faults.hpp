#pragma once

#include <functional>

#include "hardware/kernel_log.hpp"
#include "inventory/inventory.hpp"
#include "sys/clock.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// A reset that has not ended by then is a fault, until it does.
constexpr Duration time_to_reset = std::chrono::seconds(20);

/// For root. It is empty where /dev/kmsg cannot be read.
class KernelLog {
 public:
  KernelLog();

  /// Reads on, and returns a place in the log, for `since`. It holds until catch_up.
  std::size_t read_on();
  /// What the records from that place on say of a card.
  [[nodiscard]] CardNews since(std::size_t place, const Gpu& gpu) const;

  /// Marks each card that has a new fault, lifts the kernel's marks of those that are cured, and logs both. Each
  /// record of this boot counts once. Returns the GPUs that it marked.
  Selection count(const Inventory& inventory);
  /// Under the operator's lock: no record so far will count against these GPUs.
  void forgive(const Inventory& inventory, const Selection& gpus);

  /// Whether one of these GPUs is in a reset that may still end in time.
  bool is_resetting(const Inventory& inventory, const Selection& gpus);
  /// Until that is no longer so, or `give_way`.
  void await_resets(const Inventory& inventory, const Selection& gpus, const std::function<bool()>& give_way = {});
  /// For a reader that lives long: counts the new records, and drops them unless more is to come of them. Returns
  /// whether a reset is under way.
  bool catch_up(const Inventory& inventory);

  /// The records about these GPUs from this uptime on, as a bounded number of lines that are safe to print.
  Strings messages_about(const Inventory& inventory, const Selection& gpus, Duration start);

 private:
  Duration uptime_of(const KernelRecord& record);
  bool is_young(const KernelRecord* reset) { return reset != nullptr && uptime() < uptime_of(*reset) + time_to_reset; }

  Fd file_;
  std::vector<KernelRecord> records_;
  std::optional<Duration> clock_lead_;  ///< of the kernel's clock over our uptime
};

/// For `setup`, under the operator's lock: sets space aside, so that records can be counted on a full disk.
void prepare_counting();

/// Whether the kernel has given one of these cards up in this boot. Only its own later record, or the operator, ends
/// that.
bool is_given_up(const Inventory& inventory, const Selection& gpus);

/// Under the operator's lock: a probe has lifted a mark of the kernel's with this reason.
void note_overruled(const Inventory& inventory, const Selection& gpus, const std::string& reason);
/// The last such reason in this boot, by card.
std::map<std::string, std::string> overruled_faults();

constexpr const char* kernel_log_file = "/dev/kmsg";

}  // namespace gpuslot
