// What only the command needs of a vendor. It is apart so that the hook has no YAML parser and loads no library.
#pragma once

#include "hardware/capture.hpp"
#include "hardware/discovery.hpp"
#include "hardware/vendor.hpp"
#include "sys/finding.hpp"

namespace gpuslot {

/// What the vendors' libraries have just said.
struct VendorUsage {
  Selection asked;  ///< the GPUs whose compute use they knew
  std::vector<GpuUse> uses;
};

struct VendorTools {
  /// Adds what the vendor's own CDI spec knows to the GPUs found.
  void (*read_spec)(const HostFiles& host, Discovered& found) = nullptr;
  /// For `setup`: makes the nodes that the kernel does not.
  void (*make_nodes)(const std::vector<Gpu>& gpus) = nullptr;
  /// Adds the use that only its library can see. It may take seconds.
  void (*ask_library)(const UseQuery& query, VendorUsage& usage) = nullptr;
  /// For `snapshot`: copies the files that its discovery reads.
  void (*capture)(Capture& capture) = nullptr;
  /// For `doctor`. The query wants the GPUs that are in slots.
  void (*examine)(const UseQuery& query, bool watches_use, Findings& findings) = nullptr;
};

/// In the order of vendors().
std::span<const VendorTools> vendor_tools();

}  // namespace gpuslot
