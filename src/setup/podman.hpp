// The precreate hook cannot be named in a CDI spec; podman finds it through `hooks_dir` in containers.conf.
// It needs a directory of its own: rootful `podman build` reads the standard ones, and fails on a stage that it lacks.
#pragma once

#include "cdi/spec.hpp"

namespace gpuslot {

/// Of the podman on PATH; empty if there is none that runs.
std::vector<unsigned> podman_version();
inline bool reads_only_etc_cdi(const std::vector<unsigned>& version) {
  return version >= std::vector<unsigned>{5, 5} && version < std::vector<unsigned>{5, 5, 3};
}
/// Whether the spec needs its link. Any other podman would parse the spec twice for each container.
inline bool wants_spec_link() {
  const std::vector<unsigned> version = podman_version();
  return version.empty() || reads_only_etc_cdi(version);
}

/// A containers.conf that sets these directories and ours.
std::string drop_in_with(Strings directories);
/// Our system drop-in as it should be now: a list replaces the one before it, so ours repeats the operator's.
std::string system_drop_in();

/// Enables the hook, or disables it where this inventory has no use for it.
void register_precreate(const Inventory& inventory, const SpecFiles& files);

}  // namespace gpuslot
