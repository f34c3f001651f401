// The host's GPUs and configuration, compiled into slots. `setup` stores this inventory, so that a hook only has to
// read it.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hardware/gpu.hpp"
#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

enum class Isolation { fenced, cooperative, none };
inline constexpr std::array isolation_names{"fenced", "cooperative", "none"};

/// Which of the vendors' variables a holder gets.
enum class Selectors {
  all,
  none,   ///< none for a fenced holder
  index,  ///< numbers in the place of UUIDs
  /// As `all`, but a fenced holder of several GPUs gets only the lists that a launcher overrides for its workers.
  automatic,
};
inline constexpr std::array selectors_names{"all", "none", "index", "auto"};

/// When the probe runs after a holder.
enum class AfterJob { failure, always, never };

/// When a GPU's local memory is cleared for its next user.
enum class Cleaning {
  where_safe,  ///< only with a driver and a card on which that is known to work
  always,
  never,
};

/// The word that stands in the place of a probe's command for the built-in probe.
constexpr const char* builtin_probe = "builtin";
inline bool is_builtin(const Strings& command) { return command.size() == 1 && command[0] == builtin_probe; }

struct HealthSettings {
  Strings probe{builtin_probe};                  ///< the probe's command; empty for no probe
  std::map<std::string, Strings> vendor_probes;  ///< commands that replace `probe`, by vendor
  Duration timeout = std::chrono::seconds(30);
  Duration give_way = std::chrono::seconds(30);  ///< how long an unasked probe may keep a job waiting
  bool foreign = true;
  std::uint64_t foreign_memory = std::uint64_t{256} << 20;
  /// The daemons whose use of a GPU does not count as foreign: cgroups as in Settings::unleased_except, and programs by
  /// their whole paths.
  Strings foreign_except;
  /// How long a holder may do no work on a card that has died; nullopt for no limit.
  std::optional<Duration> end_holders = std::chrono::minutes(1);
  AfterJob after_job = AfterJob::failure;
  Cleaning clean = Cleaning::where_safe;
  Strings recover;
  Strings vfio_probe;

  [[nodiscard]] const Strings& probe_of(const Gpu& gpu) const {
    if (gpu.vfio) return vfio_probe;
    const auto own = vendor_probes.find(gpu.vendor);
    return own == vendor_probes.end() ? probe : own->second;
  }
};

enum class QueueOrder { arrival, fair };

struct QueueSettings {
  QueueOrder order = QueueOrder::arrival;
  unsigned per_user = 0;  ///< the most slots that one user may hold; 0 for no limit
  bool backfill = true;   ///< a job may use reserved GPUs if its time limit ends before they are needed
};

struct JobSettings {
  bool fenced = true;  ///< the default is false under cooperative isolation
  bool end_leftovers = false;
  unsigned history = 100000;  ///< how many finished jobs `report` knows of
};

struct Settings {
  std::string kind = "vendor.com/gpu";
  Isolation isolation = Isolation::fenced;
  Duration wait = std::chrono::seconds(200);
  Strings counted = {"any-2", "any-3", "any-4", "any-5", "any-6", "any-7", "any-8"};
  bool precreate = true;
  HealthSettings health;
  Selectors selectors = Selectors::automatic;
  QueueSettings queue;
  JobSettings jobs;
  bool deny_unleased = false;  ///< the kernel refuses the slots' GPUs to whatever holds no lease
  Strings unleased_except;     ///< cgroups, by their paths with no slash at either end
  Strings notify;  ///< the operator's command for a slot that leaves or returns to service, and for a trespass
};

struct Limits {
  CpuSet cpus;               ///< empty for no limit
  std::uint64_t memory = 0;  ///< 0 for no limit
};

struct Slot {
  std::string name;
  Selection gpus;
  unsigned shares = 1;
  Limits limits;
  Environment env;
  std::optional<Duration> time_limit;
  std::optional<Duration> idle_limit;
  Strings users;               ///< users' names, and groups' after an @; empty for everyone
  std::vector<unsigned> uids;  ///< the ids that `users` stood for at `setup`, since a hook cannot ask the name service
  unsigned vram_shares = 8;    ///< how many holders may share each of the slot's GPUs by memory

  [[nodiscard]] bool admits(unsigned uid) const {
    return users.empty() || uid == 0 || std::ranges::binary_search(uids, uid);
  }
};

/// A pool of the configuration, with the slots that fit it.
struct NamedPool {
  std::string name;  ///< in lower case
  Strings slots;
};

struct Inventory {
  Settings settings;
  std::vector<Gpu> gpus;    ///< includes the excluded GPUs, which are in no slot
  std::vector<Slot> slots;  ///< no two have a GPU in common
  std::vector<NamedPool> pools;

  /// Returns the slots that have any of these GPUs.
  [[nodiscard]] std::vector<const Slot*> slots_of(const Selection& selection) const;
  /// Returns the GPUs of every slot, in slot order.
  [[nodiscard]] Selection offered() const;
  /// Returns the GPUs that overlap any of these ids.
  [[nodiscard]] Selection find(const std::vector<GpuId>& ids) const;
  /// Returns whether the slot is for virtual machines. Either all of a slot's GPUs are, or none is.
  [[nodiscard]] bool is_vfio(const Slot& slot) const { return gpus[slot.gpus.front()].vfio; }
  /// Returns whether the slot has only instances of a card, which are far smaller than the whole card.
  [[nodiscard]] bool is_slice(const Slot& slot) const {
    return std::ranges::all_of(slot.gpus, [&](std::size_t gpu) { return gpus[gpu].is_instance(); });
  }
  [[nodiscard]] bool has_probe(const Selection& selection) const {
    return std::ranges::any_of(selection,
                               [&](std::size_t gpu) { return !settings.health.probe_of(gpus[gpu]).empty(); });
  }
  /// Describes the GPUs slot by slot, as in "slot1 (0000:0c:00.0)".
  [[nodiscard]] std::string describe(const Selection& selection) const;
};

/// Returns the inventory as containers see it, without the slots for virtual machines.
Inventory without_vfio(Inventory inventory);

/// Returns how many partitions of this card the inventory has, without the missing ones.
unsigned partitions_of(const Inventory& inventory, const GpuId& card);

/// Returns the selection, followed by the other GPUs in its IOMMU groups that are bound to vfio-pci.
Selection with_groups(const std::vector<Gpu>& gpus, Selection selection);

/// Returns the GPUs that `name` stands for. The name is a UUID, or an address with or without a partition.
Selection gpus_named(const std::vector<Gpu>& gpus, std::string_view name);

inline const char* isolation_name(Isolation isolation) {
  return isolation_names.at(static_cast<std::size_t>(isolation));
}

}  // namespace gpuslot
