#pragma once

#include <map>

#include "inventory/inventory.hpp"
#include "policy/request.hpp"

namespace gpuslot {

constexpr std::size_t short_id_length = 8;

struct Lease {
  std::string id;
  Holder holder;
  Needs needs;
  std::string parent;  ///< the lease of the job that this one is inside
  std::string root;    ///< the outermost such lease; all with one root count as one holder
  Strings slots;
  std::vector<GpuId> gpus;
  std::vector<DeviceNumber> nodes;       ///< what it can open, whichever GPU has these numbers later
  std::map<GpuId, unsigned> partitions;  ///< how many each card had, of those that it holds a part of
  std::string boot;
  Duration since{};  ///< uptime
  Duration waited{};
  std::optional<Duration> deadline;  ///< uptime
  std::optional<Duration> ends;      ///< uptime; its holder is then ended
  bool standby = false;    ///< a worker keeps the GPU for its next job, and has none while no lease is inside this one
  std::string counted_in;  ///< the job that reports count it with: the outermost around it that is no standby lease
  bool restored = false;   ///< from the log, which any member can write
  std::string isolation = "none";
  std::string passed_over;  ///< the slots that it could have had, but for their health
  /// It keeps the lease after the holder has ended, until there is a verdict on the cards; but not while it is stopped.
  std::optional<ProcessId> watcher;

  // Not stored, but noted by the table.
  std::string file;
  uid_t owner = 0;       ///< of its file; unlike holder.uid, it cannot be made up
  bool damaged = false;  ///< it cannot be read, so it may hold any GPU

  [[nodiscard]] const std::string& holder_id() const { return root.empty() ? id : root; }
  [[nodiscard]] Duration arrival() const { return since - waited; }
  [[nodiscard]] std::string describe() const { return damaged ? "the damaged lease " + file : holder.describe(); }
  [[nodiscard]] bool is_job() const {
    return !damaged && (holder.kind == HolderKind::job || holder.kind == HolderKind::probe);
  }
  /// The job that it is, or else the one that it is inside; "" for none.
  [[nodiscard]] const std::string& job() const { return is_job() ? id : parent; }
  /// The start of its id, as people see and type it.
  [[nodiscard]] std::string short_id() const { return damaged ? "" : id.substr(0, short_id_length); }
  /// By `acquire`, and so to be given back while its process lives.
  [[nodiscard]] bool is_acquired() const {
    return !damaged && holder.kind == HolderKind::job && holder.processes.size() == 1;
  }
};
using Leases = std::vector<Lease>;

/// Whether it is a standby lease with no job.
bool is_idle_standby(const Lease& lease, const Leases& leases);

/// The GPUs of this inventory that a lease keeps from others.
Selection held_gpus(const Inventory& inventory, const Lease& lease);

}  // namespace gpuslot
