// The part of a vendor's code that the hook does not need. It is kept apart from vendor.hpp so that the hook has no
// YAML parser and loads no library.
#pragma once

#include "hardware/capture.hpp"
#include "hardware/card_probe.hpp"
#include "hardware/discovery.hpp"
#include "hardware/vendor.hpp"
#include "sys/finding.hpp"

namespace gpuslot {

struct GpuMemory {
  MemoryByProcess by_process;
  std::uint64_t idle = 0;  ///< the bytes that would be in use with no work on the GPU
};

/// What the vendors' libraries have just said.
struct VendorUsage {
  Selection asked;  ///< the GPUs whose compute use a library could tell
  std::vector<GpuUse> uses;
  Selection split;                          ///< whole cards that now run work only in partitions
  Selection slow_to_start;                  ///< cards that their driver shuts down whenever no process has them open
  std::map<std::size_t, GpuMemory> memory;  ///< for the GPUs where a library knows each process's memory
};

/// The GPUs that a driver or a runtime offers to this process.
struct RuntimeView {
  std::string api;
  std::string version;
  std::vector<Strings> gpus;     ///< for each GPU, all the names that it has in this API
  bool obeys_variables = false;  ///< false if the API shows every GPU that the process can reach
  std::string error;
  bool installed = true;  ///< false if the driver or runtime is not installed
  std::string vendor;     ///< filled in by the caller of ask_runtime
};

/// The load, memory and temperature of a whole card. A value that the driver does not report is nullopt.
struct Reading {
  std::optional<double> busy;  ///< from 0 to 1
  std::optional<double> memory_used;
  std::optional<double> memory_total;
  std::optional<double> celsius;
};

struct VendorTools {
  /// Adds what the vendor's own CDI spec knows to the GPUs found.
  void (*read_spec)(const HostFiles& host, Discovered& found) = [](const HostFiles&, Discovered&) {};
  /// Makes the device nodes that the kernel does not make. `setup` calls this.
  void (*make_nodes)(const std::vector<Gpu>& gpus) = [](const std::vector<Gpu>&) {};
  /// Stores, for read_spec, the facts about the cards that only the vendor's library can tell. Needs root. Returns
  /// whether the facts have changed.
  bool (*note_facts)(const std::vector<Gpu>& gpus) = [](const std::vector<Gpu>&) { return false; };
  /// Adds the use that only the vendor's library can see. The call may take seconds.
  void (*ask_library)(const UseQuery& query, VendorUsage& usage) = nullptr;
  /// Copies, for `snapshot`, the files that the vendor's discovery reads.
  void (*capture)(Capture& capture) = [](Capture&) {};
  /// Adds the vendor's findings for `doctor`. `query.wanted` has the GPUs that are in slots.
  void (*examine)(const UseQuery& query, bool watches_use, Findings& found) = [](const UseQuery&, bool, Findings&) {};

  /// Asks the vendor's driver and runtime which GPUs they offer. The call may hang or crash, so `verify` makes it in a
  /// process of its own.
  std::vector<RuntimeView> (*ask_runtime)() = [] { return std::vector<RuntimeView>(); };
  /// Returns the name by which the driver and the runtime know a GPU, or "" if they do not offer the GPU.
  std::string (*runtime_name)(const Gpu& gpu) = [](const Gpu&) { return std::string(); };
  /// Loads the libraries that ask_runtime needs and that an image would bring.
  void (*load_image_libraries)() = [] {};

  /// Returns a reading for each of these cards, which are awake. The call runs in a process of its own, since a faulty
  /// card can hang it.
  std::vector<Reading> (*take_readings)(const GpuRefs& cards) = nullptr;
  /// Returns the GPU's firmware versions, such as "VBIOS 113-D412". Wakes no card.
  Strings (*firmware)(const Gpu& gpu) = nullptr;

  /// Runs the built-in probe, as root in a process of its own, with the variables of that one GPU, and as a rule behind
  /// a fence. Returns `worked` or `answered`, or throws. Returns nullopt to leave the GPU to the generic query, which
  /// suits any driver.
  std::optional<ProbeOutcome> (*probe)(const Gpu& gpu) = [](const Gpu&) { return std::optional<ProbeOutcome>(); };

  /// Has the vendor's own tool write its CDI spec again, if the spec no longer fits the driver. `setup` calls this.
  /// Returns whether there is a new spec.
  bool (*refresh_spec)(const std::vector<Gpu>& gpus) = [](const std::vector<Gpu>&) { return false; };

  /// Works as Vendor::read_work does, but through the vendor's library.
  WorkSigns (*read_work)(const GpuRefs& card) = nullptr;
};

/// Returns each vendor's tools, in the order of vendors().
std::span<const VendorTools> vendor_tools();

}  // namespace gpuslot
