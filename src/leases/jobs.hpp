// What a job starts lands on the job's GPUs, and never waits.
#pragma once

#include "leases/table.hpp"

namespace gpuslot {

/// Gives a job's id to what it starts.
constexpr const char* job_variable = "GPUSLOT_JOB";
constexpr const char* job_annotation = "gpuslot.job";

/// The job that a process works for: the one it names, or else the nearest among its ancestors, or else the one in
/// its environment. An id counts only for the job's own user and for root.
const Claim* find_job(const std::vector<Claim>& leases, pid_t pid, const std::string& named);

/// The job's GPUs that meet the claim, those that its other containers use least first. Here `any` and `all`
/// range over the job's GPUs alone. Throws Exit::never if they do not suffice, as waiting could deadlock two jobs.
Selection pick_within(const Inventory& inventory, const std::vector<Claim>& leases, const Claim& job,
                      const Claim& claim);

}  // namespace gpuslot
