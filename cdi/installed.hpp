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

/// Every spec in /etc/cdi and /run/cdi, with the clashes between them.
std::vector<CheckedFile> check_installed_specs();

}  // namespace gpuslot
