// podman's containers.conf: which files it reads, and what they add up to. A later file overrides an earlier one.
#pragma once

#include "sys/text.hpp"

namespace gpuslot {

/// Those that every podman before 6 reads for every user.
Strings system_conf_files();
/// Those that this version of podman reads for this user, with this environment.
Strings users_conf_files(const std::vector<unsigned>& version);

Strings hook_directories_in(const Strings& files);

struct ConfLine {
  std::string path;
  unsigned number = 0;
};

/// Where `cgroups = "disabled"` stands, if that is the last word on the key.
std::optional<ConfLine> line_that_disables_cgroups(const Strings& files);

}  // namespace gpuslot
