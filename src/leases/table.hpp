// The leases and the queue, as the service has stored them: one file each. Any user can read them, and only the service
// writes them, in service/store.cpp.
#pragma once

#include "policy/core.hpp"
#include "sys/directory_watch.hpp"

namespace gpuslot {

constexpr const char* job_variable = "GPUSLOT_JOB";
/// Every holder has it, and nobody types it.
constexpr const char* slot_variable = "GPUSLOT_SLOT";
constexpr const char* vram_variable = "GPUSLOT_VRAM";
constexpr const char* job_annotation = "gpuslot.job";

std::string lease_path(const std::string& id);
std::string waiter_path(const std::string& id);

/// The ids of the files in paths::leases or paths::queue. Throws if the host is not set up.
Strings stored_ids(const char* directory);

/// Oldest first. The paths of the files that cannot be read are added to `damaged`; without it, that is noted.
Leases live_leases(Strings* damaged = nullptr);
/// Returns nullopt once it has ended.
std::optional<Lease> live_lease(const std::string& id);
std::optional<LeaseRequest> stored_waiter(const std::string& id);
std::vector<LeaseRequest> stored_waiters();
LastServed stored_served();
std::string served_text(const LastServed& served);

/// In order of arrival. Read it before the leases, so that a waiter that is served meanwhile is not missed.
std::vector<Waiter> read_queue();
/// Takes out the waiters that have become these leases.
void drop_served(std::vector<Waiter>& queue, const Leases& leases);

/// Whether the folders are still those of release 0.4 or earlier, which members write, and the service has yet to take
/// in.
bool has_members_files();

/// Whether this user may end the lease or the waiter of that holder.
bool may_end(const Holder& holder);

/// For a command that follows the leases, the queue and the marks.
class TableWatch : public DirectoryWatch {
 public:
  TableWatch();
};

}  // namespace gpuslot
