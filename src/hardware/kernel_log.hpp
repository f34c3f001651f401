// The kernel's log, and what it says about a card. docs/faults.md lists the signs.
#pragma once

#include <cstdint>
#include <span>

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

/// Whether the kernel itself wrote it, about this card or about an error on a link that leads to it.
bool is_about(const KernelRecord& record, const Gpu& gpu);

/// What some records say of one card. It points into them.
struct CardNews {
  const KernelRecord* fault = nullptr;        ///< the first that no later one cures
  bool is_final = false;                      ///< see KernelSign::final_fault
  bool is_cured = false;                      ///< of any fault before these records
  const KernelRecord* reset = nullptr;        ///< one that has begun and not ended
  bool was_reset = false;                     ///< a reset has begun or ended
  const KernelRecord* bus_trouble = nullptr;  ///< an error on its link, of which the PCI core has more to say
  bool lacked_memory = false;
};
CardNews read_news(std::span<const KernelRecord> records, const Gpu& gpu);

}  // namespace gpuslot
