// The precreate hook cannot be named in a CDI spec; podman finds it through `hooks_dir` in containers.conf. The hook
// needs a directory of its own, because rootful `podman build` reads the standard hook directories and fails on a stage
// that it does not know.
#pragma once

#include "cdi/spec.hpp"

namespace gpuslot {

/// Returns the version of the podman on PATH, or an empty list if there is no podman that runs.
std::vector<unsigned> podman_version();
inline bool reads_only_etc_cdi(const std::vector<unsigned>& version) {
  return version >= std::vector<unsigned>{5, 5} && version < std::vector<unsigned>{5, 5, 3};
}
/// Returns whether the CDI spec needs a link in /etc/cdi: podman reads only that directory, or its version is unknown.
/// With the link, any other podman would parse the spec twice for each container.
inline bool wants_spec_link() {
  const std::vector<unsigned> version = podman_version();
  return version.empty() || reads_only_etc_cdi(version);
}

/// Returns the text of a containers.conf that sets `hooks_dir` to `directories` and gpuslot's own hook directory.
std::string drop_in_with(Strings directories);
/// Returns the text that gpuslot's system drop-in should have now. A `hooks_dir` list replaces the list of an earlier
/// file, so the drop-in repeats the operator's directories.
std::string system_drop_in();

/// Enables the precreate hook, or disables it if the inventory has no use for it.
void register_precreate(const Inventory& inventory, const SpecFiles& files);

}  // namespace gpuslot
