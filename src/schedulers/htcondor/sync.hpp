// `sync htcondor`. It keeps no state of its own: each round compares the slots with what the startd says that it has.
#pragma once

#include <functional>
#include <string>

namespace gpuslot::htcondor {

/// Keeps the list of GPUs that HTCondor may not use in `output`, or with "" in a file of its LOCAL_CONFIG_DIR.
void sync(bool watch, const std::string& output, const std::function<void(const std::string&)>& report);

}  // namespace gpuslot::htcondor
