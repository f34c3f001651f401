// gpuslot-suite: `tests/run hardware`. See docs/verifying.md.
//
// It is three processes, so that whichever way a run ends, one is left to tidy up. The first only waits for the second.
// That one is out of the terminal's reach, holds the host's leases and the cgroup, and at the end kills all below it.
// The third enters the sandbox and runs the checks.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <csignal>

#include "claim.hpp"
#include "compare.hpp"
#include "confine/cgroup.hpp"
#include "hardware/pci_names.hpp"
#include "inventory/host_variables.hpp"
#include "jobs.hpp"
#include "leases/table.hpp"
#include "observe/readings.hpp"
#include "setup/host.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"
#include "work.hpp"

namespace gpuslot::suite {
namespace {

void describe_host(Report& report) {
  std::string release = "an unknown system";
  for (const auto& line : split(read_attribute("/etc/os-release").value_or(""), '\n')) {
    if (line.starts_with("PRETTY_NAME=")) release = line.substr(line.find('=') + 1);
  }
  std::erase(release, '"');
  utsname system{};
  uname(&system);
  report.add_fact(fmt::format("gpuslot {} on {}, kernel {} {}, {}{}", GPUSLOT_VERSION, release, system.release,
                              system.machine, is_real_root() ? "as root" : "without root",
                              in_first_pid_namespace() ? "" : ", in a container"));
}

void describe_gpus(const Inventory& inventory, Report& report) {
  for (const Gpu& gpu : inventory.gpus) {
    if (gpu.id.partition.value_or(0) > 0) continue;
    const std::string driver = gpu.missing ? "" : basename(real_path(gpu.sysfs + "/driver").value_or(""));
    const Strings facts{model_name(gpu),
                        gpu.arch,
                        gpu.vram == 0 ? "" : fmt::format("{} MiB", gpu.vram / mebibyte),
                        gpu.id.partition ? fmt::format("{} partitions", partitions_of(inventory, gpu.id)) : "",
                        driver,
                        read_attribute(fmt::format("/sys/module/{}/version", driver)).value_or("")};
    report.add_fact(fmt::format("{}: {}", gpu.id.card().str(), join(without(facts, &std::string::empty), ", ")));
  }
}

/// Those that would make the tools and the runtimes see another host than gpuslot does.
void drop_callers_variables() {
  for (const Vendor& vendor : vendors()) {
    for (const auto& name : vendor.list_variables) unsetenv(name.c_str());
  }
  const char* path = std::getenv("PATH");
  change_environment({{job_variable, {}},
                      {"HSA_OVERRIDE_GFX_VERSION", {}},
                      {"PATH", fmt::format("{}:/opt/rocm/bin", path == nullptr ? "/usr/bin:/bin" : path)}});
}

void run_checks(const HostLeases& leases, const ScratchCgroup* cgroup, Report& report) {
  if (is_guarded()) {
    report.add("discovery", "",
               {Outcome::not_run, "this host has 'unleased: deny', so start the suite with: gpuslot run --gpu all --"});
    return;
  }
  const Sandbox sandbox = enter_sandbox(cgroup);
  if (sandbox.no_files.empty()) {
    make_directories(paths::run);
    note_vendors_facts();
  }
  const Compiled found = with_nodes_checked(plan_host(LiveFiles(), "/dev/null")).compiled;
  const Inventory& inventory = found.inventory;
  describe_gpus(inventory, report);
  for (const auto& warning : found.warnings) report.add_fact("warning: " + warning);
  if (inventory.gpus.empty()) report.add("discovery", "", {Outcome::failed, "gpuslot finds no GPU"});

  const Strings reasons = reasons_to_leave_alone(inventory, leases);
  const Selection ours = without(inventory.offered(), [&](std::size_t gpu) { return !reasons[gpu].empty(); });
  drop_callers_variables();
  compare_with_their_tools(inventory, ours, report);
  for (std::size_t gpu = 0; gpu < reasons.size(); ++gpu) {
    if (!reasons[gpu].empty()) report.add("any work", inventory.gpus[gpu].id.str(), {Outcome::not_run, reasons[gpu]});
  }
  if (ours.empty()) return;
  if (!sandbox.no_files.empty()) {
    check_without_jobs(inventory, ours, report);
    const std::string cause = "all checks with jobs need a mount namespace: ";
    report.add("jobs", "", {Outcome::not_run, cause + sandbox.no_files});
    return;
  }
  check_jobs(inventory, ours, sandbox, report);
  for (const char* check : {"fence", "verify"}) {
    if (!sandbox.no_fence.empty()) report.add(check, "", {Outcome::not_run, sandbox.no_fence});
  }
}

int run_and_report(const HostLeases& leases, const ScratchCgroup* cgroup) {
  const sigset_t none = signal_set({});
  sigprocmask(SIG_SETMASK, &none, nullptr);
  umask(022);
  check(chdir("/"), "chdir");
  Report report;
  describe_host(report);
  try {
    run_checks(leases, cgroup, report);
  } catch (const std::exception& error) {
    report.add("setup", "", {Outcome::failed, error.what()});
  }
  write_all(STDOUT_FILENO, (isatty(STDERR_FILENO) != 0 ? "\n" : "") + report.text(), "standard output");
  return report.passed() ? 0 : 1;
}

sigset_t awaited_signals() { return signal_set({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE}); }

/// Runs the body in a child, which gets `signal` if this process is interrupted or dies. Returns as a shell would.
int supervise(int signal, const std::function<int()>& body) {
  const pid_t parent = getpid();
  const pid_t child = check(fork(), "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, signal);
    _exit(getppid() == parent ? report_errors(body) : 1);
  }
  const sigset_t awaited = awaited_signals();
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (const int got = sigwaitinfo(&awaited, nullptr); got > 0 && got != SIGCHLD) kill(child, signal);
  }
  if (WIFSIGNALED(status)) warn("the suite was cut short, and has no result");
  return WIFSIGNALED(status) ? 1 : WEXITSTATUS(status);
}

/// For a subreaper. Returns false if one of them is stuck in the kernel.
bool kill_descendants() {
  for (const Duration deadline = step_deadline(); uptime() < deadline; poll(nullptr, 0, 10)) {
    pid_t ended = 0;
    while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
    if (ended < 0) return true;
    for (const auto& name : list_directory("/proc")) {
      if (const auto pid = parse_number<pid_t>(name); pid && parent_pid(*pid) == getpid()) kill(*pid, SIGKILL);
    }
  }
  return false;
}

int keep_host_clean() {
  setsid();
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
  const HostLeases leases;
  std::optional<ScratchCgroup> cgroup;
  if (is_real_root() && jobs_can_have_cgroups()) attempt("make a cgroup", [&] { cgroup.emplace(); });
  const int code = supervise(SIGKILL, [&] { return run_and_report(leases, cgroup ? &*cgroup : nullptr); });
  if (!kill_descendants()) throw Error("one of the suite's processes hangs in a driver, and cannot be killed");
  return code;
}

int suite_main(const Strings& words) {
  if (words.size() == 3 && (words[0] == "work" || words[0] == "occupy")) return hold_gpu(words[0], words[1], words[2]);
  if (!words.empty()) throw Error("usage: tests/run hardware [--pack [FILE]]", Exit::usage);
  std::signal(SIGCHLD, SIG_DFL);
  const sigset_t awaited = awaited_signals();
  sigprocmask(SIG_BLOCK, &awaited, nullptr);
  return supervise(SIGTERM, keep_host_clean);
}

}  // namespace
}  // namespace gpuslot::suite

int main(int count, char** words) {
  return gpuslot::run_main([&] { return gpuslot::suite::suite_main({words + 1, words + count}); });
}
