// What only the command needs of a vendor. It is apart so that the hook has no YAML parser and loads no library.
#pragma once

#include "hardware/capture.hpp"
#include "hardware/card_probe.hpp"
#include "hardware/discovery.hpp"
#include "hardware/vendor.hpp"
#include "sys/finding.hpp"

namespace gpuslot {

struct GpuMemory {
  MemoryByProcess by_process;
  std::uint64_t idle = 0;  ///< what would be in use with no work on the GPU
};

/// What the vendors' libraries have just said.
struct VendorUsage {
  Selection asked;  ///< the GPUs whose compute use they knew
  std::vector<GpuUse> uses;
  Selection split;                          ///< whole cards that now run work only in partitions
  Selection slow_to_start;                  ///< cards that their driver shuts down whenever no process has them open
  std::map<std::size_t, GpuMemory> memory;  ///< of the GPUs for which they know that of each process
};

/// The GPUs that a driver or a runtime offers to this process.
struct RuntimeView {
  std::string api;
  std::string version;
  std::vector<Strings> gpus;     ///< each by all the names that it has there
  bool obeys_variables = false;  ///< false if it shows all that the process can reach
  std::string error;
  bool installed = true;  ///< false if there was nothing to ask
  std::string vendor;     ///< filled in by whoever asks
};

/// How a whole card is doing. What its driver does not tell is left out.
struct Reading {
  std::optional<double> busy;  ///< from 0 to 1
  std::optional<double> memory_used;
  std::optional<double> memory_total;
  std::optional<double> celsius;
};

struct VendorTools {
  /// Adds what the vendor's own CDI spec knows to the GPUs found.
  void (*read_spec)(const HostFiles& host, Discovered& found) = [](const HostFiles&, Discovered&) {};
  /// For `setup`: makes the nodes that the kernel does not.
  void (*make_nodes)(const std::vector<Gpu>& gpus) = [](const std::vector<Gpu>&) {};
  /// For root: notes down what only its library can tell of the cards, for read_spec. Returns whether that is news.
  bool (*note_facts)(const std::vector<Gpu>& gpus) = [](const std::vector<Gpu>&) { return false; };
  /// Adds the use that only its library can see. It may take seconds.
  void (*ask_library)(const UseQuery& query, VendorUsage& usage) = nullptr;
  /// For `snapshot`: copies the files that its discovery reads.
  void (*capture)(Capture& capture) = [](Capture&) {};
  /// For `doctor`. The query wants the GPUs that are in slots.
  void (*examine)(const UseQuery& query, bool watches_use, Findings& found) = [](const UseQuery&, bool, Findings&) {};

  /// For `verify`, in a process of its own, which may hang or crash: asks its driver and its runtime.
  std::vector<RuntimeView> (*ask_runtime)() = [] { return std::vector<RuntimeView>(); };
  /// The name that they know a GPU by; "" if they do not offer it.
  std::string (*runtime_name)(const Gpu& gpu) = [](const Gpu&) { return std::string(); };
  /// Loads the libraries that ask_runtime needs and that an image would bring.
  void (*load_image_libraries)() = [] {};

  /// One for each of these cards, which are awake. It runs in a process of its own, as a faulty card can hang it.
  std::vector<Reading> (*take_readings)(const GpuRefs& cards) = nullptr;
  /// Such as "VBIOS 113-D412". It wakes no card.
  Strings (*firmware)(const Gpu& gpu) = nullptr;

  /// The built-in probe. It runs as root in a process of its own, with the variables of that one GPU, and as a rule
  /// behind a fence. It returns `worked` or `answered`, or throws. Nothing leaves the GPU to the query that suits any
  /// driver.
  std::optional<ProbeOutcome> (*probe)(const Gpu& gpu) = [](const Gpu&) { return std::optional<ProbeOutcome>(); };

  /// For `setup`: has the vendor's own tool write its CDI spec again, if that no longer fits the driver. Returns
  /// whether there is a new one.
  bool (*refresh_spec)(const std::vector<Gpu>& gpus) = [](const std::vector<Gpu>&) { return false; };

  /// As Vendor::read_work, through its library.
  WorkSigns (*read_work)(const GpuRefs& card) = nullptr;
};

/// In the order of vendors().
std::span<const VendorTools> vendor_tools();

}  // namespace gpuslot
