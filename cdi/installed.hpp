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

/// Whether our spec has its link in /etc/cdi, the only directory that podman 5.5.0 to 5.5.2 read.
bool has_spec_link();
/// Makes or removes that link. It leads into /run, so no spec outlasts a boot; engines pass over a link to nowhere.
/// A name that is twice in /etc/cdi is lost even if /run/cdi has it, so the link gives way to another spec of this
/// kind.
void update_spec_link(const std::string& kind, bool is_needed);

/// Every spec in /etc/cdi and /run/cdi, with the clashes between them.
std::vector<CheckedFile> check_installed_specs();

}  // namespace gpuslot
