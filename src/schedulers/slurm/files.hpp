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

/// Returns the directory of `slurm_conf`, the value of $SLURM_CONF. If that value is empty, returns the first of the
/// usual directories that has a slurm.conf or gres.conf.
std::optional<std::string> config_directory(const HostFiles& host, const std::string& slurm_conf);

/// Reads the lines of a file and of the files that it includes. Returns no lines if there is no such file.
std::vector<Line> read_lines(const HostFiles& host, const std::string& path);

/// Returns the last value of a key, in lower case, or "" if no line has the key.
std::string setting(const std::vector<Line>& lines, const char* key);

/// Returns whether the cgroup.conf in this directory has ConstrainDevices=yes.
bool constrains_devices(const HostFiles& host, const std::string& directory);

/// Expands a list of names: "n[01-03,7],x" is n01, n02, n03, n7 and x. Throws on a malformed list.
Strings expand(const std::string& list);

}  // namespace gpuslot::slurm
