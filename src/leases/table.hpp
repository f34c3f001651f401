// The leases and the queue, as the service has stored them: one file each. Any user can read them, and only the service
// writes them, in service/store.cpp.
#pragma once

#include "policy/core.hpp"
#include "sys/directory_watch.hpp"

namespace gpuslot {

constexpr const char* job_variable = "GPUSLOT_JOB";
/// Every holder has this variable and nobody sets it by hand, so it shows that a process was started under a lease.
constexpr const char* slot_variable = "GPUSLOT_SLOT";
constexpr const char* vram_variable = "GPUSLOT_VRAM";
constexpr const char* job_annotation = "gpuslot.job";

std::string lease_path(const std::string& id);
std::string waiter_path(const std::string& id);

/// Returns the ids of the files in `directory`, which is paths::leases or paths::queue. Throws if the host is not set
/// up.
Strings stored_ids(const char* directory);

/// Returns the stored leases, oldest first. A file that cannot be read is left out and the failure is noted. If
/// `damaged` is not null, the file's path is added to it.
Leases live_leases(Strings* damaged = nullptr);
/// Returns the lease with this id, or nullopt once that lease has ended.
std::optional<Lease> live_lease(const std::string& id);
std::optional<LeaseRequest> stored_waiter(const std::string& id);
std::vector<LeaseRequest> stored_waiters();
LastServed stored_served();
std::string served_text(const LastServed& served);

/// Returns the waiters in the order of rank_in_queue. Read the queue before the leases, so that a waiter that is served
/// meanwhile is not missed.
std::vector<Waiter> read_queue();
/// Takes out the waiters that have become these leases.
void drop_served(std::vector<Waiter>& queue, const Leases& leases);

/// Returns whether the folders are still those of release 0.4 or earlier, which members write, and which the service
/// has yet to take in.
bool has_members_files();

/// Returns whether the calling user may end the holder's lease or waiter. Only the holder's owner and root may.
bool may_end(const Holder& holder);

/// Wakes a command when the leases, the queue or the marks change.
class TableWatch : public DirectoryWatch {
 public:
  TableWatch();
};

}  // namespace gpuslot
