// One function for each subcommand, which returns the exit code. main.cpp alone knows the command line.
#pragma once

#include <sys/types.h>

#include <optional>

#include "jobs/job.hpp"
#include "leases/log.hpp"
#include "schedulers/scheduler_tools.hpp"

namespace gpuslot::cli {

int setup();
int check_setup(const std::string& config_file);
int fence_service();
int health_service();
int list(bool json, const std::string& snapshot);
int status(bool json, bool watch);
int cdi_generate(const std::string& output, std::string format);
int cdi_check(const Strings& files);
int acquire(const JobOptions& options, pid_t pid, bool json);
int release(pid_t pid, std::optional<int> exit_code);
int verdict(pid_t pid, int exit_code, bool json);
int cancel_holder(const std::string& target);
int drain_slots(const Strings& slots, std::optional<Duration> wait);
int resume_slots(const Strings& slots);
int offline(const Strings& slots, const std::string& reason);
int online(const Strings& slots);
int check_health(const std::string& slot, std::optional<Duration> wait);
int verify(const Strings& slots, const std::string& user, bool json);
int doctor();
int log(const LogFilter& filter, bool json);
int report(const std::string& by, std::optional<Duration> since, bool json);
int metrics();
int snapshot(const std::string& output);
int env(bool json);
int export_ctest(const std::string& output);
int export_to(const SchedulerTools& scheduler, const OptionValues& options, const std::string& output);
int sync_with(const SchedulerTools& scheduler, const OptionValues& options);

}  // namespace gpuslot::cli
