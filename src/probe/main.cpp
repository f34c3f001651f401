// gpuslot-probe GPU-ID runs the built-in probe on one GPU. The program exits with a ProbeOutcome, and prints the cause
// unless the GPU has passed. The caller sets the fence and the time limit.
#include <csignal>
#include <cstdio>

#include "hardware/probed_device.hpp"
#include "hardware/vendor_tools.hpp"
#include "inventory/store.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

Gpu find_gpu(const GpuId& id) {
  // A host that has no descriptor left would otherwise seem to have no inventory.
  if (const Fd spare(open("/", O_PATH | O_CLOEXEC)); !spare) fail_probe_call("open", "/");
  try {
    const Inventory inventory = load_inventory();
    const auto gpu = std::ranges::find(inventory.gpus, id, &Gpu::id);
    if (gpu == inventory.gpus.end()) throw Error("this host has no GPU " + id.str());
    if (gpu->missing) throw Error(id.str() + " was missing at the last setup");
    if (gpu->vfio) throw Error(id.str() + " is bound to vfio-pci, which offers nothing to probe");
    return *gpu;
  } catch (const Error& error) {
    throw ProbeEnd(ProbeOutcome::unusable, error.what());
  }
}

/// Asks the GPU's driver for its version, a query that every DRM and accel driver answers.
ProbeOutcome query_driver(const Gpu& gpu) {
  const bool has_accel_node = !gpu.compute.empty() && basename(gpu.compute.back().path).starts_with("accel");
  if (!gpu.render && !has_accel_node)
    throw ProbeEnd(ProbeOutcome::unusable, gpu.id.str() + " has no render or accel node");
  const ProbedDevice node(gpu.render ? gpu.render->path : gpu.compute.back().path);
  drm_version version{};
  node.call(DRM_IOCTL_VERSION, &version, "ask for the driver of");
  return ProbeOutcome::answered;
}

ProbeOutcome probe_gpu(const Gpu& gpu) {
  const std::size_t vendor = vendor_order(gpu);
  const auto outcome = vendor < vendor_tools().size() ? vendor_tools()[vendor].probe(gpu) : std::nullopt;
  return outcome ? *outcome : query_driver(gpu);
}

int cause_output = STDERR_FILENO;

/// Sends standard output and error to /dev/null, keeping a copy of standard error in cause_output. A vendor's library
/// may print a banner of twenty lines, which would bury the cause.
void silence_libraries() {
  if (is_debugging()) return;
  const Fd nothing(open("/dev/null", O_WRONLY | O_CLOEXEC));
  const int copy = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
  if (!nothing || copy < 0) return;  // the host is out of descriptors, which the probe is about to report
  cause_output = copy;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nothing.get(), stream);
}

/// Handles SIGBUS, which is a driver's only way to say that it cannot supply a page of a mapped buffer.
void report_bus_error(int /*signal*/) {
  constexpr std::string_view cause = "the card's memory cannot be reached (bus error)\n";
  [[maybe_unused]] const ssize_t written = write(cause_output, cause.data(), cause.size());
  _exit(static_cast<int>(ProbeOutcome::failed));
}

ProbeOutcome with_cause(ProbeOutcome outcome, const char* cause) {
  dprintf(cause_output, "%s\n", cause);
  return outcome;
}

ProbeOutcome probe_main(std::span<char*> words) {
  try {
    const auto id = words.size() == 2 ? GpuId::parse(words[1]) : std::nullopt;
    if (!id) return with_cause(ProbeOutcome::unusable, "usage: gpuslot-probe GPU-ID, such as 0000:09:00.0");
    std::signal(SIGBUS, report_bus_error);
    const Gpu gpu = find_gpu(*id);
    silence_libraries();
    return probe_gpu(gpu);
  } catch (const ProbeEnd& end) {
    return with_cause(end.outcome, end.what());
  } catch (const std::bad_alloc&) {
    return with_cause(ProbeOutcome::put_off, "the host is out of memory");
  } catch (const std::exception& error) {
    return with_cause(ProbeOutcome::failed, error.what());
  }
}

}  // namespace
}  // namespace gpuslot

int main(int count, char** words) {
  return gpuslot::run_main([&] {
    return static_cast<int>(gpuslot::probe_main({words, static_cast<std::size_t>(count)}));
  });
}
