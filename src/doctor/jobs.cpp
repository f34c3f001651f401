#include <algorithm>
#include <span>

#include "doctor/examine.hpp"
#include "hardware/vendor.hpp"
#include "leases/table.hpp"
#include "policy/tree.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

void examine_debci(Findings& findings) {
  Strings files{"/etc/debci/debci.conf"};
  for (const auto& name : list_directory("/etc/debci/conf.d")) {
    if (name.ends_with(".conf")) files.push_back("/etc/debci/conf.d/" + name);
  }
  Strings selectors;
  for (const Vendor& vendor : vendors()) {
    std::ranges::copy_if(vendor.reserved, std::back_inserter(selectors),
                         [](const std::string& name) { return name.ends_with("_VISIBLE_DEVICES"); });
  }
  for (const auto& file : files) {
    const auto sets_index = [&](const std::string& line) {
      const std::string code = line.substr(0, line.find('#'));
      return std::ranges::any_of(selectors,
                                 [&](const std::string& name) { return code.find(name + "=") != std::string::npos; });
    };
    if (std::ranges::none_of(split(read_attribute(file).value_or(""), '\n'), sets_index)) continue;
    findings.push_back({file + " passes a host index to autopkgtest, which hides the leased GPU so that tests skip",
                        fmt::format("sudo sed -i -E 's/ ?(--env[= ])?({})=[A-Za-z0-9,-]*//g' {}", join(selectors, "|"),
                                    shell_word(file))});
  }
}

/// Returns whether the lease belongs to an autopkgtest container whose backend has gone. The stock backend leaves its
/// container behind when it is terminated, and takes no job lease whose end would show that.
bool is_abandoned_testbed(const Lease& lease) {
  const std::string mounts = read_proc(lease.holder.processes.main.pid, "mountinfo").value_or("");
  if (mounts.find("/autopkgtest-virt-docker.shared.") == std::string::npos) return false;
  return std::ranges::none_of(list_directory("/proc"), [&](const std::string& name) {
    if (lease.holder.uid != 0 && owner_of("/proc/" + name) != lease.holder.uid) return false;
    const Strings words = command_line(parse_number<pid_t>(name).value_or(0));
    const auto is_backend = [](const std::string& word) { return basename(word).starts_with("autopkgtest-virt-"); };
    return std::ranges::any_of(std::span(words).first(std::min<std::size_t>(words.size(), 3)), is_backend);
  });
}

void examine_leases(Findings& findings) {
  if (!exists(paths::leases)) return;
  Strings damaged;
  const Leases leases = live_leases(&damaged);
  for (const auto& path : damaged) {
    findings.push_back(
        {fmt::format("{} cannot be read, so after a restart the service would hand out no GPU. Where setup "
                     "cannot restore it and its holder has ended: sudo rm -r {}",
                     quote(path), shell_word(path)),
         "sudo gpuslot setup"});
  }
  for (const Lease& lease : leases) {
    if (lease.holder.kind != HolderKind::container) continue;
    const bool job_has_gone = lease.nesting.parent.empty()
                                  ? is_abandoned_testbed(lease)
                                  : std::ranges::none_of(leases, [&](const Lease& job) {
                                      return is_inside(lease, job, leases) && is_alive(job.holder.processes.main);
                                    });
    if (!job_has_gone) continue;
    const std::string user = user_name(lease.holder.uid);
    findings.push_back(
        {fmt::format("{} of {} still holds {}, though its job has gone", lease.describe(), user,
                     join(lease.held.slots, ", ")),
         fmt::format("{}podman rm -f -t 0 -- {}",
                     lease.holder.uid == geteuid() ? "" : fmt::format("sudo -i -u {} ", shell_word(user)),
                     shell_word(lease.holder.container.substr(0, 12)))});
  }
}

}  // namespace

void examine_jobs(Findings& findings) {
  examine_debci(findings);
  examine_leases(findings);
}

}  // namespace gpuslot
