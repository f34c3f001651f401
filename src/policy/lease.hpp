#pragma once

#include <map>

#include "policy/request.hpp"

namespace gpuslot {

constexpr std::size_t short_id_length = 8;
/// The least of an id that names a holder or a waiter.
constexpr std::size_t shortest_id = 6;

/// What a lease says of the jobs around it. Only policy/tree.hpp says how far that is believed.
struct Nesting {
  std::string parent;      ///< the id of the job that it has joined
  std::string root;        ///< the id of the outermost job
  uid_t member = 0;        ///< for a lease of root's inside a member's job, that member
  std::string counted_in;  ///< the job that reports count it with: the outermost that is no standby lease
};

/// Its GPUs, in each way that they may have to be known again after the hardware or the slots have changed.
struct Holding {
  Strings slots;
  std::vector<GpuId> gpus;
  std::vector<unsigned> numbers;         ///< in its file's name, for when the text cannot be read
  std::vector<DeviceNumber> nodes;       ///< what it can open, whichever GPU has these numbers later
  std::map<GpuId, unsigned> partitions;  ///< how many each card had, of those that it holds a part of
  unsigned shares = 1;                   ///< the most that any of its slots had
};

struct Lease {
  std::string id;
  Holder holder;
  Needs needs;
  Nesting nesting;
  Holding held;
  Isolation isolation = Isolation::none;
  std::string cgroup;  ///< that of `run`'s command, by its path; whatever is in it belongs to the job
  Duration since{};    ///< uptime
  Duration waited{};
  std::optional<Duration> deadline;    ///< uptime; it then lapses
  std::optional<Duration> ends;        ///< uptime; its holder is then ended
  std::optional<Duration> idle_limit;  ///< the holder's own; a slot's is in the inventory
  bool standby = false;     ///< a worker keeps the GPU for its next job, and has none while no lease is inside this one
  std::string passed_over;  ///< the slots that it could have had, but for their health

  // Not stored, but noted by the table.
  std::string file;
  std::int64_t written_ns = 0;  ///< by the kernel, as time since 1970
  bool damaged = false;         ///< it cannot be read, and has only what its file's name tells
  bool abandoned = false;       ///< see is_abandoned

  [[nodiscard]] Duration arrival() const { return since - waited; }
  [[nodiscard]] std::string describe() const { return damaged ? "the damaged lease " + file : holder.describe(); }
  [[nodiscard]] bool is_job() const {
    return !damaged && (holder.kind == HolderKind::job || holder.kind == HolderKind::probe);
  }
  /// By `run`, and so held by all that its command starts.
  [[nodiscard]] bool is_run() const { return is_job() && holder.kind == HolderKind::job && holder.processes.caller; }
  /// By `acquire`, and so to be given back while its process lives.
  [[nodiscard]] bool is_acquired() const { return is_job() && holder.kind == HolderKind::job && !is_run(); }
  /// A probe for the verdict on another lease.
  [[nodiscard]] bool is_verdict() const { return holder.kind == HolderKind::probe && !nesting.parent.empty(); }
  /// The job that it is, or else the one that it is inside; "" for none.
  [[nodiscard]] const std::string& job() const { return is_job() ? id : nesting.parent; }
  /// The start of its id, as people see and type it.
  [[nodiscard]] std::string short_id() const { return damaged ? "" : id.substr(0, short_id_length); }
};
using Leases = std::vector<Lease>;

/// `for_good` if the holder keeps these nodes whatever becomes of the cards, as a container does.
Holding holding_of(const Inventory& inventory, const Selection& gpus, bool for_good = false);

/// The GPUs of this inventory that a lease keeps from others.
Selection held_gpus(const Inventory& inventory, const Lease& lease);

}  // namespace gpuslot
