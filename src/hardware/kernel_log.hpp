// The kernel's log, and what it says about a card. docs/faults.md lists the signs.
#pragma once

#include <cstdint>
#include <span>

#include "hardware/gpu.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct KernelRecord {
  std::uint64_t number = 0;  ///< records are numbered upwards from the boot
  Duration time{};           ///< by the kernel's own clock, which no program can read
  bool from_kernel = false;  ///< false if a program wrote the record
  std::string text;
  std::string device;  ///< as in "+pci:0000:09:00.0"; "" if the driver named none
};

/// Parses text that was read from /dev/kmsg. Malformed records are left out.
std::vector<KernelRecord> parse_kernel_records(std::string_view text);

/// Returns whether the kernel itself wrote the record, about this card or about an error on a link that leads to it.
bool is_about(const KernelRecord& record, const Gpu& gpu);

/// What a series of records says about one card. The pointers point into that series.
struct CardNews {
  const KernelRecord* fault = nullptr;        ///< the first fault that no later record cures
  bool is_final = false;                      ///< see KernelSign::final_fault
  bool is_cured = false;                      ///< any fault from before these records has been cured
  const KernelRecord* reset = nullptr;        ///< a reset that has begun and not ended
  bool was_reset = false;                     ///< a reset has begun or ended
  const KernelRecord* bus_trouble = nullptr;  ///< an error on the card's link whose outcome is still to come
  bool lacked_memory = false;
};
CardNews read_news(std::span<const KernelRecord> records, const Gpu& gpu);

}  // namespace gpuslot
