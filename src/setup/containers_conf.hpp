// podman's containers.conf: which files it reads, and what they add up to. A later file overrides an earlier one.
#pragma once

#include "sys/text.hpp"

namespace gpuslot {

/// Returns the configuration files that every podman before version 6 reads for every user.
Strings system_conf_files();
/// Returns the configuration files that this version of podman reads for the current user and environment.
Strings users_conf_files(const std::vector<unsigned>& version);

/// Returns the hook directories that podman uses after reading `files` in order.
Strings hook_directories_in(const Strings& files);

struct ConfLine {
  std::string path;
  unsigned number = 0;
};

/// Returns the line that sets `cgroups = "disabled"`, or nullopt if none does or a later file overrides it.
std::optional<ConfLine> line_that_disables_cgroups(const Strings& files);

}  // namespace gpuslot
