// What every program needs of a vendor, the hook too. vendor_tools.hpp has what only the command needs.
#pragma once

#include <sys/types.h>

#include <span>

#include "hardware/gpu.hpp"
#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

class HostFiles;
struct Discovered;
struct WorkSigns;

using GpuRefs = std::vector<const Gpu*>;

/// What a process can reach, which decides how its variables must name its GPUs.
enum class Reach {
  fenced,       ///< its own GPUs, counted from 0
  fenced_job,   ///< the same, for a job, which may hand its variables to something outside its fence
  cooperative,  ///< a container with its own nodes, and any others that its vendor's runtime cannot do without
  host,         ///< every GPU
};

/// How a holder's variables are to be written.
struct SelectorStyle {
  Reach reach = Reach::fenced;
  bool indices = false;  ///< even where a UUID would do
  Strings dropped;       ///< the variables that may not be used
  bool uuids = false;    ///< even behind a fence, if each GPU has one of its own
  bool leaves_workers_a_choice =
      false;  ///< behind a fence, no variable may outrank the one that launchers set for a worker
};

/// A process that has work or memory on a GPU. Having the GPU open is not use.
struct GpuUse {
  std::size_t gpu = 0;
  pid_t pid = 0;
  std::string what;           ///< "a compute queue", "900 MiB of its memory"
  bool from_library = false;  ///< the vendor's library tells it to any user who asks
};
std::string memory_text(std::uint64_t bytes);

/// Asks who uses some of the host's GPUs.
struct UseQuery {
  const std::vector<Gpu>& gpus;
  Selection wanted;
  std::uint64_t least_memory = 0;  ///< less than this is not use
  bool wants_memory = false;       ///< a library is to fill in VendorUsage::memory too
};

/// The bytes that each process has of one GPU's memory.
using MemoryByProcess = std::map<pid_t, std::uint64_t>;

/// A message of the kernel's that shows whether a card works. All others are only evidence.
struct KernelSign {
  enum Meaning {
    fault,
    final_fault,  ///< the kernel has given the card up, so a probe that passes proves nothing
    cure,
    reset_begun,    ///< a fault, unless a cure follows soon
    reset_skipped,  ///< the reset that had begun is left to another
    host_shortage,  ///< the host had no memory to spare, which is no fault of the card
    bus_trouble,    ///< an error on the card's link, whose recovery begins
    bus_error,      ///< a fault that the card's driver cannot deal with, and of which its bridge then has more to say
    link_reset,     ///< the bridge has reset the link, and the card has lost its state
    bus_recovered,
    bus_not_recovered,
    driver_not_recovered,  ///< a final fault during such a recovery; the driver may not say which card it means
  };
  const char* pattern;  ///< an extended regular expression for the start of the message, after the driver's prefixes
  Meaning meaning = fault;
};

/// How a driver clears what work has left in a GPU's local memory and registers.
struct Cleaner {
  std::string file;   ///< in sysfs, to which the partition's number is written; "" if the driver has none
  std::string doubt;  ///< why writing it is not known to be safe and of use; "" if it is
};

struct Vendor {
  std::string_view name;
  std::uint64_t pci_id = 0;
  /// The start of its architectures' names, which go on in hex digits and are requests.
  std::string_view arch_prefix;
  std::string_view partition_name = "partition";
  /// The starts of its UUIDs, in lower case and up to the first dash.
  Strings uuid_prefixes;
  /// The fixed majors of its nodes outside DRM, and the directories in /dev that hold nothing but its nodes.
  std::vector<unsigned> majors;
  Strings directories;

  /// The systemd services of its daemons, which need every GPU and take no lease.
  Strings daemons;
  /// The minors under its instances' major that stand for no instance, and that a fence therefore leaves open.
  std::vector<unsigned> common_minors;

  /// Adds what the vendor's driver knows to the DRM devices found.
  void (*discover)(const HostFiles& host, Discovered& found) = [](const HostFiles&, Discovered&) {};

  /// A text that changes when the card is split another way, which sends no event. It must be quick.
  std::string (*read_layout)(const HostFiles& host, const Gpu& gpu) = nullptr;
  /// That text is the same for all its cards, and says only that one of them has changed. The others' indices may then
  /// have changed too.
  bool one_layout_for_all = false;

  /// The variables that show a process `chosen`, out of the GPUs on the host.
  Environment (*select)(const GpuRefs& chosen, const std::vector<Gpu>& host, const SelectorStyle& style) = nullptr;
  /// Those of them that list GPUs, and can hide one.
  Strings list_variables;
  /// The variable that lists the GPUs of its compute runtime.
  std::string selector;
  /// What that variable calls a GPU on the host; "" if it has no name that is sure to stay its own.
  std::string (*selector_name)(const Gpu& gpu, const std::vector<Gpu>& host) = nullptr;
  /// The variables that a slot's `env` may not set.
  Strings reserved;
  /// Its runtime fails unless it can open every GPU that its cgroup allows. With no fence, a container thus needs all
  /// their render nodes, and only the selector keeps it to its own.
  bool opens_every_gpu = false;
  /// Whether its programs may look for a GPU in /dev/dri/by-path.
  bool uses_links = true;

  /// The use that its driver shows to every user. It must be quick, and wake no card.
  std::vector<GpuUse> (*find_use)(const UseQuery& query) = nullptr;
  /// All memory in use on the card. Graphics use is looked for only where this has risen.
  std::uint64_t (*memory_in_use)(const Gpu& gpu) = nullptr;
  /// That of its compute processes. Returns nullopt if the driver does not tell for this GPU.
  std::optional<MemoryByProcess> (*memory_by_process)(const Gpu& gpu) = nullptr;
  /// Only its library can tell who uses a GPU, so a hook relies on what `check` last noted.
  bool use_needs_library = false;
  /// Of a whole card that is awake, given by all its GPUs. It may hang. With use_needs_library, VendorTools has this
  /// instead.
  WorkSigns (*read_work)(const GpuRefs& card) = nullptr;
  /// That misses some work, which shows only in the fdinfo of the process that gave it.
  bool work_needs_fdinfo = false;

  std::span<const KernelSign> kernel_signs;
  /// Whether a message that its driver wrote with no device is about this card.
  bool (*names_card)(std::string_view message, const PciAddress& card) = nullptr;

  /// Nothing if its GPUs keep no data from one process to the next, or there is no way to clear it.
  std::optional<Cleaner> (*cleaner)(const HostFiles& host, const Gpu& gpu) = nullptr;
  /// For `doctor`: what lets the holders of a shared GPU read each other's data.
  std::optional<Finding> (*examine_sharing)(const Gpu& gpu) = [](const Gpu&) { return std::optional<Finding>(); };
};

/// From the list in src/vendors/CMakeLists.txt.
std::span<const Vendor> vendors();
/// For an unknown name, one that is called other_vendor and has no functions.
const Vendor& vendor_named(std::string_view name);
inline const Vendor& vendor_of(const Gpu& gpu) { return vendor_named(gpu.vendor); }
/// Its vendor's place in the list.
std::size_t vendor_order(const Gpu& gpu);
/// Whether it starts as some vendor's architectures do.
bool has_arch_prefix(std::string_view name);

/// Whether both belong to one compute runtime that opens every GPU.
bool are_peers(const Gpu& one, const Gpu& other);

/// How long the vendors' libraries may take to start and answer. That grows with the cards, since a library starts each
/// one that nothing keeps open.
Duration time_for_libraries(const std::vector<Gpu>& gpus);

/// The majors that are the same on every host, of nodes that give access to one particular card.
const std::vector<unsigned>& gpu_majors();
/// The directories that hold nothing but nodes of GPUs.
const Strings& gpu_directories();

/// "0,1,2".
std::string first_indices(std::size_t count);

}  // namespace gpuslot
