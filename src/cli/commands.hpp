// One function for each subcommand, which returns the exit code. main.cpp alone knows the command line.
#pragma once

#include <sys/types.h>

#include <optional>

#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot::cli {

struct GpuOptions {
  Strings requests{"any"};
  std::optional<Duration> wait;  ///< nothing for no limit
  bool verbose = false;
};

struct LogFilter {
  std::string slot;
  std::string user;
  std::string container;
  std::string job;
  Strings events;
  std::optional<Duration> since;
  std::optional<std::size_t> last;
};

int setup();
int list(bool json, const std::string& snapshot);
int status(bool json, bool watch);
int cdi_generate(const std::string& output, std::string format);
int cdi_check(const Strings& files);
int run(const GpuOptions& options, const Strings& command);
int acquire(const GpuOptions& options, pid_t pid, bool json);
int release(pid_t pid);
int wait(const GpuOptions& options);
int offline(const Strings& slots, const std::string& reason);
int online(const Strings& slots);
int check_health(const std::string& slot, std::optional<Duration> wait);
int doctor();
int log(const LogFilter& filter, bool json);
int metrics();
int snapshot(const std::string& output);
int env(bool json);
int export_slurm(const std::string& node, const std::string& file, const std::string& output);
int export_htcondor(bool config, const std::string& output);
int sync_htcondor(bool watch, const std::string& output);

}  // namespace gpuslot::cli
