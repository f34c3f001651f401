// The processes that the suite starts on a GPU.
#pragma once

#include "inventory/inventory.hpp"
#include "report.hpp"

namespace gpuslot::suite {

/// For one step. A driver that is not kept loaded can take many seconds to start a card.
Duration step_deadline();

/// Only there does every process have the pid by which the drivers know it.
bool in_first_pid_namespace();

/// Starts a program with these changes to its variables.
Child start(const Strings& command, const Environment& variables = {});

/// The vendor's part of the built-in probe, in this process. It returns a ProbeOutcome, and prints any cause.
int work_on(const Gpu& gpu);
/// What the end of such a process, or of gpuslot-probe, says.
Conclusion judge_work(const ChildResult& result);

/// `gpuslot-suite work|occupy GPU-ID FILE` does a piece of work, or uses the GPU as a compute job does. It then writes
/// its pid to the file, and stays for as long as that exists. While there is also a file of that name with
/// busy_suffix, it gives the GPU one piece of work after another.
constexpr const char* busy_suffix = ".busy";
int hold_gpu(const std::string& how, const std::string& id, const std::string& file);

}  // namespace gpuslot::suite
