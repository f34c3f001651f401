// The subcommands that print. A subcommand that can fail without throwing returns its exit code. Their options are
// declared in declarations.cpp.
#pragma once

#include <sys/types.h>

#include <optional>

#include "jobs/job.hpp"
#include "jobs/job_list.hpp"
#include "leases/log.hpp"
#include "schedulers/scheduler_tools.hpp"

namespace gpuslot::cli {

int setup();
int check_setup(const std::string& config_file);
int service();
void admit();
void list(bool json, const std::string& snapshot);
void status(bool json, bool watch);
void cdi_generate(const std::string& output, std::string format);
int cdi_check(const Strings& files);
int run(JobOptions options, const Strings& command, bool detach, const std::string& output, const Strings& after);
int wait(const JobOptions& options, const Strings& ids, const std::optional<std::string>& name);
void jobs(JobFilter filter, bool json);
void acquire(const JobOptions& options, pid_t pid, bool json);
void release(pid_t pid, std::optional<int> exit_code);
int verdict(pid_t pid, int exit_code, bool json);
void drain_slots(const Strings& slots, const std::string& reason, std::optional<Duration> wait);
void resume_slots(const Strings& slots);
void offline(const Strings& slots, const std::string& reason);
void online(const Strings& slots);
int check_health(const std::string& slot, std::optional<Duration> wait);
int verify(const Strings& slots, const std::string& user, bool json);
int doctor(bool json);
void log(const LogFilter& filter, bool json, bool follows);
void report(const std::string& by, std::optional<Duration> since, bool json);
void metrics();
void snapshot(const std::string& output);
void env(bool json);
void export_ctest(const std::string& output);
void export_to(const SchedulerTools& scheduler, const OptionValues& options, const std::string& output);

}  // namespace gpuslot::cli
