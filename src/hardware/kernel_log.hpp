// The kernel's log, and what it says about a card. docs/faults.md lists the signs.
#pragma once

#include <cstdint>

#include "hardware/gpu.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct KernelRecord {
  std::uint64_t number = 0;  ///< they count up from the boot
  Duration time{};           ///< by the kernel's own clock, which no program can read
  bool from_kernel = false;  ///< false if a program wrote it
  std::string text;
  std::string device;  ///< as in "+pci:0000:09:00.0"; "" if the driver named none
};

/// What /dev/kmsg gives. Malformed records are left out.
std::vector<KernelRecord> parse_kernel_records(std::string_view text);

/// Whether the kernel itself wrote it, about this card.
bool is_about(const KernelRecord& record, const Gpu& gpu);

/// The first of the card's records that shows a fault and that no later one cures; "" if there is none.
std::string find_fatal_record(const std::vector<KernelRecord>& records, const Gpu& gpu);

}  // namespace gpuslot
