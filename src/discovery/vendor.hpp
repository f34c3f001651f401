// All that differs between vendors. A vendor is one source file and one row in vendor.cpp.
#pragma once

#include <map>
#include <span>

#include "discovery/discovery.hpp"

namespace gpuslot {

using Variables = std::map<std::string, std::string>;
using GpuRefs = std::vector<const Gpu*>;

/// What a process can reach, which decides how its variables must name its GPUs.
enum class Reach {
  own_gpus,  ///< behind a fence: its own, counted from 0
  all_gpus,  ///< on the host, or in a cooperative container
};

struct VendorTraits {
  Vendor vendor;
  std::string_view name;
  std::uint64_t pci_id = 0;
  /// Adds what the vendor's driver knows to the DRM devices found.
  void (*refine)(const HostFiles& host, Discovered& found) = nullptr;
  /// The variables that show a process `chosen`, out of the GPUs on the host. `dropped` may not be used.
  Variables (*select)(const GpuRefs& chosen, const std::vector<Gpu>& host, Reach reach,
                      const Strings& dropped) = nullptr;
  /// Every variable by which the vendor's runtimes choose GPUs; the first holds for all of them.
  Strings selectors;
};

std::span<const VendorTraits> vendors();
std::string vendor_name(Vendor vendor);
Vendor vendor_named(std::string_view name);

/// "0,1,2".
std::string first_indices(std::size_t count);

}  // namespace gpuslot
