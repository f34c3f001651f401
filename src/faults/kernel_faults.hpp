#pragma once

#include "hardware/kernel_log.hpp"
#include "inventory/inventory.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// For root. It is empty where /dev/kmsg cannot be read.
class KernelLog {
 public:
  /// `since` is the uptime at which a lease began. With none, no record counts as within a lease.
  explicit KernelLog(std::optional<Duration> since = std::nullopt);

  /// Marks as unhealthy each of these GPUs' cards that has a new fatal record. Returns the GPUs that it marked.
  /// Each record counts once. The first look at a card in a boot counts only those within the lease.
  Selection mark_faults(const Inventory& inventory, const Selection& gpus);
  /// Under the operator's lock: no record so far will count against these GPUs.
  void forgive(const Inventory& inventory, const Selection& gpus);
  /// The records about these GPUs within the lease, as a bounded number of lines that are safe to print.
  Strings messages_about(const Inventory& inventory, const Selection& gpus);

 private:
  void read_more();
  /// The records that have not yet counted for the card, which now do.
  std::vector<KernelRecord> take_new(const GpuId& card);

  Fd file_;
  std::vector<KernelRecord> records_;
  Duration start_ = Duration::max();  ///< of the lease, by the kernel's clock
};

constexpr const char* kernel_log_file = "/dev/kmsg";

}  // namespace gpuslot
