#include <algorithm>
#include <cstdlib>

#include "doctor/finding.hpp"
#include "setup/podman.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

bool is_on_path(const std::string& program) {
  const char* path = std::getenv("PATH");
  return std::ranges::any_of(split(path == nullptr ? "/usr/bin" : path, ':'),
                             [&](const std::string& folder) { return exists(folder + "/" + program); });
}

void examine_version(Findings& findings) {
  const Strings words = split(trim(output_of({"podman", "--version"}).value_or("")), ' ');
  const std::string version = words.empty() ? "" : words.back();
  const auto numbers =
      mapped(split(version, '.'), [](const auto& part) { return parse_number<unsigned>(part).value_or(0); });
  if (numbers.empty()) {
    findings.push_back({"podman does not run", "podman --log-level=debug info"});
  } else if (numbers < std::vector<unsigned>{4, 3}) {
    findings.push_back({"podman " + version + " is too old to load the CDI spec; it takes 4.3 or newer",
                        "sudo apt-get install podman"});
  }
}

void examine_hook_folders(const Inventory& inventory, Findings& findings) {
  const auto has_hook = [](const std::string& folder) { return exists(folder + "/" + precreate_file); };
  const Strings own = podman_hook_folders(true);
  if (!inventory.settings.precreate || inventory.slots.empty() || std::ranges::any_of(own, has_hook)) return;
  const Strings system = podman_hook_folders(false);
  const auto installed = std::ranges::find_if(system, has_hook);
  std::string fix = "sudo gpuslot setup";
  if (installed != system.end() && !own.empty()) {
    fix = "mkdir -p " + shell_word(own[0]) + " && ln -s " + shell_word(*installed + "/" + precreate_file) + " " +
          shell_word(own[0]);
  } else if (own.empty()) {
    fix =
        R"(grep -rlZ '^ *hooks_dir' /etc/containers ~/.config/containers | sudo xargs -0 sed -i '/^ *hooks_dir *= *\[ *\]/d'; )" +
        fix;
  }
  findings.push_back({"the precreate hook is in none of podman's hook folders (" + join(own, ", ") +
                          "), so a container's first process does not get its exact variables",
                      fix, inventory.settings.isolation == Isolation::cooperative});
}

}  // namespace

void examine_engine(const Inventory& inventory, Findings& findings) {
  if (read_attribute("/sys/fs/selinux/enforce") == "1" &&
      read_attribute("/sys/fs/selinux/booleans/container_use_devices").value_or("").starts_with('0')) {
    findings.push_back({"SELinux keeps containers from using devices", "sudo setsebool -P container_use_devices on"});
  }
  if (!is_on_path("podman"))
    return findings.push_back({"podman is not installed", "sudo apt-get install podman", false});
  examine_version(findings);
  examine_hook_folders(inventory, findings);
}

}  // namespace gpuslot
