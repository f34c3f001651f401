// The specs on this host, as an engine would find them.
#pragma once

#include "cdi/spec.hpp"

namespace gpuslot {

struct CheckedFile {
  std::string path;
  std::string kind;
  Strings devices;
  SpecVerdict verdict;
};

CheckedFile check_spec_file(const std::string& path);

/// Returns whether gpuslot's spec has its link in /etc/cdi, the only directory that podman 5.5.0 to 5.5.2 read.
bool has_spec_link();
/// Makes or removes the link to gpuslot's spec in /etc/cdi. The link leads into /run, so that no spec outlasts a boot,
/// and engines pass over a dangling link. An engine drops a device name that is defined twice in /etc/cdi even if
/// /run/cdi has it too, so the link gives way to any other spec of this CDI kind there.
void update_spec_link(const std::string& kind, bool is_needed);

/// Checks every spec in /etc/cdi and /run/cdi, and notes the clashes between them.
std::vector<CheckedFile> check_installed_specs();

}  // namespace gpuslot
