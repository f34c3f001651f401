// A host's GPUs, configuration and slot numbers in one JSON file, for bug reports.
#pragma once

#include "hardware/host_files.hpp"

namespace gpuslot {

/// Copies the files that describe the host's GPUs, configuration and slot numbers. Reads nothing that would wake a
/// card.
CapturedFiles capture(const HostFiles& host);
std::string snapshot_text(const CapturedFiles& captured);
CapturedFiles read_snapshot(const std::string& path);

}  // namespace gpuslot
