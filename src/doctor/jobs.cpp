#include <algorithm>
#include <span>

#include "doctor/finding.hpp"
#include "leases/table.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

void examine_debci(Findings& findings) {
  Strings files{"/etc/debci/debci.conf"};
  for (const auto& name : list_folder("/etc/debci/conf.d")) {
    if (name.ends_with(".conf")) files.push_back("/etc/debci/conf.d/" + name);
  }
  for (const auto& file : files) {
    const auto sets_index = [](const std::string& line) {
      const std::string code = line.substr(0, line.find('#'));
      return code.find("ROCR_VISIBLE_DEVICES=") != std::string::npos ||
             code.find("HIP_VISIBLE_DEVICES=") != std::string::npos;
    };
    if (std::ranges::none_of(split(read_attribute(file).value_or(""), '\n'), sets_index)) continue;
    findings.push_back(
        {file + " passes a host index to autopkgtest, which hides the leased GPU so that tests skip",
         "sudo sed -i -E 's/ ?(--env[= ])?(ROCR|HIP)_VISIBLE_DEVICES=[A-Za-z0-9,-]*//g' " + shell_word(file)});
  }
}

/// The stock backend leaves its container behind when it is terminated, and has no job lease to show it by.
bool is_abandoned_testbed(const Claim& lease) {
  const std::string mounts = read_proc(lease.processes.front().pid, "mountinfo").value_or("");
  if (mounts.find("/autopkgtest-virt-docker.shared.") == std::string::npos) return false;
  return std::ranges::none_of(list_folder("/proc"), [&](const std::string& name) {
    struct stat status {};
    if (!parse_number<pid_t>(name) || stat(("/proc/" + name).c_str(), &status) < 0) return false;
    const Strings words = command_line(parse_number<pid_t>(name).value_or(0));
    const auto is_backend = [](const std::string& word) { return name_of(word).starts_with("autopkgtest-virt-"); };
    return (status.st_uid == lease.uid || lease.uid == 0) &&
           std::ranges::any_of(std::span(words).first(std::min<std::size_t>(words.size(), 3)), is_backend);
  });
}

void examine_leases(Findings& findings) {
  if (!exists(paths::leases)) return;
  const std::vector<Claim> leases = Table(Table::Access::read).read_leases().leases;
  for (const Claim& lease : leases) {
    if (lease.damaged) {
      findings.push_back({lease.holder() + " cannot be read, so no GPU is handed out until process " +
                              std::to_string(lease.processes.front().pid) +
                              " ends. Where setup cannot restore it and that process uses no GPU: sudo rm -r " +
                              shell_word(paths::leases + ("/" + lease.file)),
                          "sudo gpuslot setup"});
    }
    if (lease.kind != Kind::container) continue;
    const bool job_has_gone = lease.parent.empty()
                                  ? is_abandoned_testbed(lease)
                                  : std::ranges::find(leases, lease.parent, &Claim::id) == leases.end();
    if (!job_has_gone) continue;
    const std::string user = user_name(lease.uid);
    findings.push_back(
        {lease.holder() + " of " + user + " still holds " + join(lease.slots, ", ") + ", though its job has gone",
         (lease.uid == geteuid() ? "" : "sudo -i -u " + shell_word(user) + " ") + "podman rm -f -t 0 -- " +
             shell_word(lease.container.substr(0, 12))});
  }
}

}  // namespace

void examine_jobs(Findings& findings) {
  examine_debci(findings);
  examine_leases(findings);
}

}  // namespace gpuslot
