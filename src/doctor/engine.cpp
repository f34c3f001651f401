#include <cstdlib>

#include "cdi/installed.hpp"
#include "confine/limits.hpp"
#include "doctor/examine.hpp"
#include "setup/containers_conf.hpp"
#include "setup/podman.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

std::vector<unsigned> examine_version(Findings& findings) {
  std::vector<unsigned> numbers = podman_version();
  const std::string version = join(mapped(numbers, [](unsigned number) { return std::to_string(number); }), ".");
  if (numbers.empty()) {
    findings.push_back({"podman does not run", "podman --log-level=debug info"});
  } else if (numbers < std::vector<unsigned>{4, 3}) {
    findings.push_back({fmt::format("podman {} is too old to load the CDI spec; it takes 4.3 or newer", version),
                        "sudo apt-get install podman"});
  } else if (reads_only_etc_cdi(numbers) && exists(paths::cdi_spec) && !has_spec_link()) {
    findings.push_back(
        {fmt::format("podman {} reads CDI specs only in /etc/cdi, and {} is no link to ours. Another spec "
                     "of our kind in that folder keeps it from being made",
                     version, paths::cdi_link),
         "sudo gpuslot setup"});
  }
  return numbers;
}

void examine_hook_directories(const Inventory& inventory, const std::vector<unsigned>& version, Findings& findings) {
  if (!inventory.settings.precreate || inventory.slots.empty()) return;
  const bool needed = inventory.settings.isolation == Isolation::cooperative;
  const std::string consequence =
      inventory.settings.deny_unleased
          ? ", so a container that is given a GPU's nodes gets no lease, and cannot open them"
          : ", so a container's first process does not get its exact variables";
  std::string wanted;
  try {
    wanted = system_drop_in();
  } catch (const Error& error) {
    findings.push_back(
        {error.what() + consequence, "sudoedit /etc/containers/containers.conf && sudo gpuslot setup", needed});
    return;
  }
  if (const auto written = read_file(paths::podman_drop_in, mebibyte); written != wanted) {
    findings.push_back(
        {written ? fmt::format("{} is stale, and overrides the hook folders that were set since", paths::podman_drop_in)
                 : "the precreate hook is not enabled" + consequence,
         "sudo gpuslot setup", written || needed});
    return;
  }
  const Strings own = hook_directories_in(users_conf_files(version));
  if (contains(own, paths::hook_directory)) return;
  const std::string directory = "\"${XDG_CONFIG_HOME:-$HOME/.config}\"/containers/containers.conf.d";
  const Strings lines = mapped(split(trim(drop_in_with(own)), '\n'), shell_word);
  findings.push_back({fmt::format("this user's own hook folders leave out {}{}", paths::hook_directory, consequence),
                      std::getenv("CONTAINERS_CONF") != nullptr
                          ? "unset CONTAINERS_CONF"
                          : fmt::format("mkdir -p {} && printf '%s\\n' {} >{}/zz-gpuslot.conf", directory,
                                        join(lines, " "), directory),
                      needed});
}

void examine_cgroups_mode(const Inventory& inventory, const std::vector<unsigned>& version, Findings& findings) {
  const bool fenced = inventory.settings.isolation == Isolation::fenced;
  const bool limited = !controllers_needed(inventory).empty();
  if (inventory.slots.empty() || (!fenced && !limited)) return;
  const auto line = line_that_disables_cgroups(users_conf_files(version));
  if (!line) return;
  const bool has_several = std::ranges::count(inventory.gpus, false, &Gpu::missing) > 1;
  findings.push_back(
      {fmt::format("{}: line {}: with cgroups = \"disabled\", a container has no cgroup of its own to be {}",
                   line->path, line->number, fenced ? "fenced" : "limited"),
       fmt::format("{}sed -i --follow-symlinks '{}s/disabled/enabled/' {}",
                   owner_of(line->path) == geteuid() ? "" : "sudo ", line->number, shell_word(line->path)),
       limited || has_several || inventory.settings.deny_unleased});
}

}  // namespace

void examine_engine(const Inventory& inventory, Findings& findings) {
  if (read_attribute("/sys/fs/selinux/enforce") == "1" &&
      read_attribute("/sys/fs/selinux/booleans/container_use_devices").value_or("").starts_with('0')) {
    findings.push_back({"SELinux keeps containers from using devices", "sudo setsebool -P container_use_devices on"});
  }
  if (!is_on_path("podman")) {
    findings.push_back({"podman is not installed", "sudo apt-get install podman", false});
    return;
  }
  const std::vector<unsigned> version = examine_version(findings);
  examine_hook_directories(inventory, version, findings);
  examine_cgroups_mode(inventory, version, findings);
}

}  // namespace gpuslot
