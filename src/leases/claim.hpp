#pragma once

#include "export/allocation.hpp"
#include "history/history.hpp"
#include "inventory/inventory.hpp"
#include "sys/process.hpp"

namespace gpuslot {

enum class Kind {
  container,
  starting,  ///< a container that precreate has settled, and that prestart will take over
  job,
  probe,
};

/// A lease, or a place in the queue for one.
struct Claim {
  std::string id;
  Kind kind = Kind::job;
  uid_t uid = 0;
  std::string name;       ///< the container's name, or the job's command
  std::string container;  ///< the container's id
  std::string parent;     ///< the lease of the job that this one is inside
  std::string root;       ///< the outermost such lease; all with one root count as one holder
  Strings requests;
  Strings slots;
  std::vector<GpuId> gpus;
  std::vector<DeviceNumber> nodes;   ///< what it can open, whichever GPU has these numbers later
  std::vector<ProcessId> processes;  ///< it lasts while any of them lives
  std::string boot;
  Duration since{};  ///< uptime
  Duration waited{};
  std::optional<Duration> deadline;  ///< uptime
  std::string isolation = "none";
  std::string passed_over;               ///< the slots that it could have had, but for their health
  std::optional<Allocation> allocation;  ///< the GPUs that its scheduler lets it choose from

  // Not stored, but noted by the table.
  std::string file;
  std::uint64_t ticket = 0;  ///< the order of arrival in the queue
  bool stopped = false;
  bool damaged = false;  ///< it cannot be read, so it may hold any GPU

  [[nodiscard]] const std::string& holder_id() const { return root.empty() ? id : root; }
  /// "container 3f2a91c07d11 (web)", "job 4711 (make)".
  [[nodiscard]] std::string holder() const;
  /// The job that it is, or else the one that it is inside; "" for none.
  [[nodiscard]] const std::string& job() const { return is_job() && !gpus.empty() ? id : parent; }
  [[nodiscard]] bool is_job() const { return !damaged && (kind == Kind::job || kind == Kind::probe); }
  /// By `acquire`, and so to be given back while its process lives.
  [[nodiscard]] bool is_acquired() const { return !damaged && kind == Kind::job && processes.size() == 1; }
  /// Whether the history has its start, and is to have its end.
  [[nodiscard]] bool is_logged() const {
    return ticket == 0 && !damaged && (kind == Kind::job || kind == Kind::container) && boot == boot_id();
  }
  /// An event of this type about this claim.
  [[nodiscard]] Event event(const std::string& type) const;
};

std::string kind_name(Kind kind);
std::string claim_text(const Claim& claim);
/// Throws on anything malformed. The text is untrusted: nothing in a claim is ever used as a path or a command.
Claim parse_claim(std::string_view text);

/// The GPUs of this inventory that a lease keeps from others.
Selection held_gpus(const Inventory& inventory, const Claim& lease);

}  // namespace gpuslot
