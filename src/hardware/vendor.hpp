// The part of a vendor's code that every program needs, including the hook. vendor_tools.hpp has the rest.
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

/// Which GPUs a process can reach. That decides how the process's variables must name its GPUs.
enum class Reach {
  fenced,       ///< only its own GPUs, counted from 0
  fenced_job,   ///< as `fenced`, but for a job, which may hand its variables to something outside its fence
  cooperative,  ///< a container with its own nodes, and any others that its vendor's runtime cannot do without
  host,         ///< every GPU
};

/// How a holder's variables are to be written.
struct SelectorStyle {
  Reach reach = Reach::fenced;
  bool indices = false;  ///< name GPUs by index even where a UUID would do
  Strings dropped;       ///< the variables that may not be used
  bool uuids = false;    ///< name GPUs by UUID even behind a fence, if each GPU has one of its own
  /// Behind a fence, set no variable that outranks the one by which a launcher gives each of its workers a GPU.
  bool leaves_workers_a_choice = false;
};

/// A process that has work or memory on a GPU. Merely having the GPU open does not count as use.
struct GpuUse {
  std::size_t gpu = 0;
  pid_t pid = 0;
  std::string what;           ///< "a compute queue", "900 MiB of its memory"
  bool from_library = false;  ///< the vendor's library reports this use to any user who asks
};
std::string memory_text(std::uint64_t bytes);

/// A query for the processes that use the `wanted` ones among the host's GPUs.
struct UseQuery {
  const std::vector<Gpu>& gpus;
  Selection wanted;
  std::uint64_t least_memory = 0;  ///< holding fewer bytes than this does not count as use
  bool wants_memory = false;       ///< whether a vendor's library is to fill in VendorUsage::memory too
};

/// The bytes of one GPU's memory that each process holds.
using MemoryByProcess = std::map<pid_t, std::uint64_t>;

/// A message in the kernel's log that shows whether a card works. Any other message is only kept as evidence.
struct KernelSign {
  enum Meaning {
    fault,
    final_fault,  ///< the kernel has given the card up, so a probe that passes proves nothing
    cure,
    reset_begun,    ///< a fault, unless a cure follows soon
    reset_skipped,  ///< the reset that had begun is left to another reset
    host_shortage,  ///< the host had no memory to spare, which is no fault of the card
    bus_trouble,    ///< an error on the card's link, whose recovery begins
    bus_error,      ///< a fault that the card's driver cannot handle; the card's bridge reports the outcome
    link_reset,     ///< the bridge has reset the link, and the card has lost its state
    bus_recovered,
    bus_not_recovered,
    driver_not_recovered,  ///< a final fault during a link's recovery; the driver may not say which card it means
  };
  const char* pattern;  ///< an extended regular expression for the start of the message, after the driver's prefixes
  Meaning meaning = fault;
};

/// How a driver clears the data that earlier work has left in a GPU's local memory and registers.
struct Cleaner {
  std::string file;   ///< the sysfs file to write the partition's number to; "" if the driver has none
  std::string doubt;  ///< why writing the file is not known to be safe and effective; "" if it is known
};

struct Vendor {
  std::string_view name;
  std::uint64_t pci_id = 0;
  /// The prefix of the vendor's architecture names. Hex digits follow the prefix, and each such name is a request.
  std::string_view arch_prefix;
  std::string_view partition_name = "partition";
  /// The prefixes of the vendor's UUIDs, in lower case and up to the first dash.
  Strings uuid_prefixes;
  /// The fixed majors of the vendor's nodes outside DRM, and the directories in /dev that hold only the vendor's nodes.
  std::vector<unsigned> majors;
  Strings directories;

  /// The systemd services of the vendor's daemons, which need every GPU and take no lease.
  Strings daemons;
  /// The minors that share a major with the nodes of instances but stand for no instance. A fence leaves them open.
  std::vector<unsigned> common_minors;

  /// Adds what the vendor's driver knows to the DRM devices found.
  void (*discover)(const HostFiles& host, Discovered& found) = [](const HostFiles&, Discovered&) {};

  /// Returns a text that changes when the card is partitioned another way, since that sends no event. Must be quick.
  std::string (*read_layout)(const HostFiles& host, const Gpu& gpu) = nullptr;
  /// Whether read_layout gives one text for all the vendor's cards. A change then says only that some card has changed,
  /// and the other cards' indices may have changed with it.
  bool one_layout_for_all = false;

  /// Returns the variables that make a process see the `chosen` GPUs, out of all those on the host.
  Environment (*select)(const GpuRefs& chosen, const std::vector<Gpu>& host, const SelectorStyle& style) = nullptr;
  /// The variables of `select` that list GPUs, and so can hide a GPU.
  Strings list_variables;
  /// The variable that lists the GPUs for the vendor's compute runtime.
  std::string selector;
  /// Returns a GPU's name in `selector` on the host, or "" if the GPU has no name that is sure to stay its own.
  std::string (*selector_name)(const Gpu& gpu, const std::vector<Gpu>& host) = nullptr;
  /// The variables that a slot's `env` may not set.
  Strings reserved;
  /// Whether the vendor's runtime fails unless it can open every GPU that its cgroup allows. A container with no fence
  /// then needs the render nodes of all those GPUs, and only the selector keeps the container to its own.
  bool opens_every_gpu = false;
  /// Whether programs may look for the vendor's GPUs in /dev/dri/by-path.
  bool uses_links = true;

  /// Returns the use that the vendor's driver shows to every user. Must be quick, and wake no card.
  std::vector<GpuUse> (*find_use)(const UseQuery& query) = nullptr;
  /// Returns all the memory in use on the card. Graphics use is looked for only on a card where this figure has risen.
  std::uint64_t (*memory_in_use)(const Gpu& gpu) = nullptr;
  /// Returns the memory that each compute process holds on the GPU, or nullopt if the driver does not tell for this
  /// GPU.
  std::optional<MemoryByProcess> (*memory_by_process)(const Gpu& gpu) = nullptr;
  /// Whether only the vendor's library can tell who uses a GPU. A hook then relies on what `check` last noted.
  bool use_needs_library = false;
  /// Reads the signs of work of a whole card that is awake; `card` lists all its GPUs. The call may hang. A vendor with
  /// use_needs_library sets VendorTools::read_work instead.
  WorkSigns (*read_work)(const GpuRefs& card) = nullptr;
  /// Whether read_work misses some work, which shows only in the fdinfo of the process that submitted it.
  bool work_needs_fdinfo = false;

  std::span<const KernelSign> kernel_signs;
  /// Returns whether a kernel message, which the driver wrote with no device attached, is about this card.
  bool (*names_card)(std::string_view message, const PciAddress& card) = nullptr;

  /// Returns how to clear a GPU between holders. Returns nullopt if the GPU keeps no data from one process to the next,
  /// or if there is no way to clear that data.
  std::optional<Cleaner> (*cleaner)(const HostFiles& host, const Gpu& gpu) = nullptr;
  /// Reports, for `doctor`, anything that lets the holders of a shared GPU read each other's data.
  std::optional<Finding> (*examine_sharing)(const Gpu& gpu) = [](const Gpu&) { return std::optional<Finding>(); };
};

/// Returns the vendors that src/vendors/CMakeLists.txt lists.
std::span<const Vendor> vendors();
/// Returns the vendor with this name. An unknown name gets a vendor that is called other_vendor and has no functions.
const Vendor& vendor_named(std::string_view name);
inline const Vendor& vendor_of(const Gpu& gpu) { return vendor_named(gpu.vendor); }
/// Returns the position of the GPU's vendor in vendors(), or the size of that list if the vendor is unknown.
std::size_t vendor_order(const Gpu& gpu);
/// Returns whether `name` starts with some vendor's arch_prefix.
bool has_arch_prefix(std::string_view name);

/// Returns whether both GPUs belong to the same compute runtime, and that runtime opens every GPU.
bool are_peers(const Gpu& one, const Gpu& other);

/// Returns how long the vendors' libraries may take to start and answer. The time grows with the number of cards, since
/// a library has to start each card that nothing keeps open.
Duration time_for_libraries(const std::vector<Gpu>& gpus);

/// Returns the majors, among those that are the same on every host, whose nodes give access to one particular card.
const std::vector<unsigned>& gpu_majors();
/// Returns the directories that hold nothing but nodes of GPUs.
const Strings& gpu_directories();

/// Returns the first `count` indices as a list, such as "0,1,2".
std::string first_indices(std::size_t count);

}  // namespace gpuslot
