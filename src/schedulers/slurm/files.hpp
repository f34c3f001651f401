// Slurm's configuration files, as far as GPUs depend on them.
#pragma once

#include "hardware/host_files.hpp"
#include "schedulers/scheduler.hpp"

namespace gpuslot::slurm {

/// The KEY=VALUE words of one line, with the keys in lower case.
struct Line {
  std::string place;  ///< "/etc/slurm/gres.conf: line 3"
  Variables words;

  [[nodiscard]] std::string operator[](const char* key) const { return value_of(words, key); }
};

/// The directory of `slurm_conf`, which is $SLURM_CONF; failing that, the first usual one with a slurm.conf or
/// gres.conf.
std::optional<std::string> config_directory(const HostFiles& host, const std::string& slurm_conf);

/// With what it includes; none if there is no such file.
std::vector<Line> read_lines(const HostFiles& host, const std::string& path);

/// The last value of a key, in lower case; or "".
std::string setting(const std::vector<Line>& lines, const char* key);

/// Whether the cgroup.conf in this directory has ConstrainDevices=yes.
bool constrains_devices(const HostFiles& host, const std::string& directory);

/// "n[01-03,7],x" is n01, n02, n03, n7 and x. Throws on a malformed list.
Strings expand(const std::string& list);

}  // namespace gpuslot::slurm
