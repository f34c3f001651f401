// All that differs between vendors. A vendor is one source file and one row in vendor.cpp.
#pragma once

#include <map>
#include <span>

#include "discovery/discovery.hpp"
#include "sys/command.hpp"

namespace gpuslot {

using Variables = std::map<std::string, std::string>;
using GpuRefs = std::vector<const Gpu*>;

/// What a process can reach, which decides how its variables must name its GPUs.
enum class Reach {
  fenced,       ///< its own GPUs, counted from 0
  cooperative,  ///< a container with its own nodes, and any others that its vendor's runtime cannot do without
  host,         ///< every GPU
};

struct VendorTraits {
  Vendor vendor;
  std::string_view name;
  std::uint64_t pci_id = 0;
  /// Adds what the vendor's driver knows to the DRM devices found.
  void (*refine)(const HostFiles& host, Discovered& found) = nullptr;
  /// The variables that show a process `chosen`, out of the GPUs on the host. `dropped` may not be used.
  Environment (*select)(const GpuRefs& chosen, const std::vector<Gpu>& host, Reach reach,
                        const Strings& dropped) = nullptr;
  /// The variables that a slot's `env` may not set; cooperative isolation depends on the first.
  Strings reserved;
  /// Whether its programs may look for a GPU in /dev/dri/by-path.
  bool uses_links = true;
};

std::span<const VendorTraits> vendors();
const VendorTraits& traits_of(Vendor vendor);
std::string vendor_name(Vendor vendor);
Vendor vendor_named(std::string_view name);

/// "0,1,2".
std::string first_indices(std::size_t count);

}  // namespace gpuslot
