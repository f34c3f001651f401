#include "work.hpp"

#include <linux/kfd_ioctl.h>
#include <poll.h>
#include <sys/wait.h>

#include "hardware/vendor_tools.hpp"
#include "inventory/store.hpp"
#include "sys/clock.hpp"
#include "sys/file.hpp"
#include "sys/installed.hpp"
#include "sys/process.hpp"
#include "vendors/amd/kfd.hpp"

namespace gpuslot::suite {
namespace {

/// AMD's probe leaves nothing that counts as use. This takes enough memory to, until the process ends.
ProbeOutcome occupy_through_kfd(const Gpu& gpu) {
  constexpr std::uint32_t writable_vram = 1U << 31 | KFD_IOC_ALLOC_MEM_FLAGS_VRAM;
  const std::uint64_t size = HealthSettings{}.foreign_memory + 2 * mebibyte;
  if (vendor_of(gpu).memory_in_use(gpu) + 2 * size > gpu.vram)
    throw ProbeEnd(ProbeOutcome::put_off, "too little of its memory is free");
  static const ProbedDevice kfd(amd::kfd_node);
  static const ProbedDevice render(gpu.render.value().path);
  amd::acquire_address_space(kfd, render, gpu.driver_id);
  kfd_ioctl_alloc_memory_of_gpu_args allocation{.va_addr = std::uint64_t{1} << 30,
                                                .size = size,
                                                .gpu_id = static_cast<std::uint32_t>(gpu.driver_id),
                                                .flags = writable_vram};
  kfd.call(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &allocation, "allocate memory through");
  return ProbeOutcome::worked;
}

int outcome_of(const std::function<ProbeOutcome()>& work) {
  try {
    return static_cast<int>(work());
  } catch (const ProbeEnd& end) {
    write_all(STDERR_FILENO, fmt::format("{}\n", end.what()), "standard error");
    return static_cast<int>(end.outcome);
  }
}

}  // namespace

Duration step_deadline() { return uptime() + std::chrono::seconds(60); }

bool in_first_pid_namespace() {
  constexpr std::uint64_t initial_id = 0xEFFFFFFC;  // PROC_PID_INIT_INO
  return our_namespace("pid") == initial_id;
}

Child start(const Strings& command, const Environment& variables) {
  return Child([&](const Channel& /*parent*/) -> int {
    change_environment(variables);
    execute(command);
  });
}

int work_on(const Gpu& gpu) {
  return outcome_of([&] {
    const std::size_t vendor = vendor_order(gpu);
    const auto outcome = vendor < vendor_tools().size() ? vendor_tools()[vendor].probe(gpu) : std::nullopt;
    if (!outcome) throw ProbeEnd(ProbeOutcome::unusable, "gpuslot has no work for its driver");
    return *outcome;
  });
}

Conclusion judge_work(const ChildResult& result) {
  const auto is = [&](ProbeOutcome outcome) {
    return result.status && WIFEXITED(*result.status) && WEXITSTATUS(*result.status) == static_cast<int>(outcome);
  };
  if (is(ProbeOutcome::worked)) return {Outcome::passed, "the work came out right"};
  if (is(ProbeOutcome::answered)) return {Outcome::passed, "the driver answered, and offers no work"};
  const bool is_excused = is(ProbeOutcome::unusable) || is(ProbeOutcome::host_down) || is(ProbeOutcome::put_off);
  return {is_excused ? Outcome::not_run : Outcome::failed, describe_end(result)};
}

int hold_gpu(const std::string& how, const std::string& id, const std::string& file) {
  const Inventory inventory = load_inventory();
  const Gpu& gpu = inventory.gpus[gpus_named(inventory.gpus, id).at(0)];
  const int outcome =
      how == "occupy" && gpu.driver_id != 0 ? outcome_of([&] { return occupy_through_kfd(gpu); }) : work_on(gpu);
  if (outcome != static_cast<int>(ProbeOutcome::worked) && outcome != static_cast<int>(ProbeOutcome::answered))
    _exit(outcome);
  replace_file(file, std::to_string(getpid()));
  for (const Duration end = uptime() + std::chrono::minutes(5); exists(file) && uptime() < end; poll(nullptr, 0, 20)) {
    // A process can take KFD's address space only once, so each piece of work is a new program.
    if (exists(file + busy_suffix)) start({dirname(own_program()) + "/gpuslot-probe", id}).finish(step_deadline());
  }
  _exit(0);
}

}  // namespace gpuslot::suite
