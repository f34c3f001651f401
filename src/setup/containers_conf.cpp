#include "setup/containers_conf.hpp"

#include <toml++/toml.h>
#include <unistd.h>

#include <cstdlib>

#include "sys/error.hpp"
#include "sys/file.hpp"

namespace gpuslot {
namespace {

const std::string vendors_file = "/usr/share/containers/containers.conf";
const std::string operators_file = "/etc/containers/containers.conf";
const std::string default_directory = "/usr/share/containers/oci/hooks.d";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string users_file() {
  const std::string home = variable("XDG_CONFIG_HOME");
  return (home.empty() ? variable("HOME") + "/.config" : home) + "/containers/containers.conf";
}

/// Returns `files`, followed by the drop-ins in `directories`.
Strings with_drop_ins(Strings files, const Strings& directories) {
  for (const auto& directory : directories) {
    for (const auto& name : list_directory(directory)) {
      if (name.ends_with(".conf")) files.push_back(fmt::format("{}/{}", directory, name));
    }
  }
  return files;
}

/// Returns the drop-in directories beside `main_file` that podman reads only for root, or only for a rootless user such
/// as the current one.
Strings directories_by_user(const std::string& main_file) {
  const std::string base = dirname(main_file) + "/containers";
  if (geteuid() == 0) return {base + ".rootful.conf.d"};
  return {base + ".rootless.conf.d", fmt::format("{}.rootless.conf.d/{}", base, geteuid())};
}

Strings files_before_podman_6(const std::vector<unsigned>& version) {
  Strings files = system_conf_files();
  if (version >= std::vector<unsigned>{5, 7} && geteuid() != 0) {
    files.push_back(dirname(operators_file) + "/containers.rootless.conf");
    files = with_drop_ins(files, directories_by_user(operators_file));
  }
  if (version < std::vector<unsigned>{5} && geteuid() == 0) return files;
  files.push_back(users_file());
  return with_drop_ins(files, {users_file() + ".d"});
}

/// Returns the files that podman 6 and later read: one main file, then all drop-ins in order of name. Of two drop-ins
/// with the same name, only the one in the later directory is read.
Strings files_from_podman_6() {
  Strings files{vendors_file};
  std::map<std::string, std::string> by_name;
  for (const auto& main_file : {vendors_file, operators_file, users_file()}) {
    if (exists(main_file)) files[0] = main_file;
    Strings directories = main_file == users_file() ? Strings{} : directories_by_user(main_file);
    directories.insert(directories.begin(), main_file + ".d");
    for (const auto& file : with_drop_ins({}, directories)) by_name[basename(file)] = file;
  }
  for (const auto& entry : by_name) files.push_back(entry.second);
  return files;
}

/// Returns the value of a key in a section, or null if the key is absent. podman matches both names without regard to
/// case.
const toml::node* find_key(const toml::table& config, std::string_view section, std::string_view key) {
  for (const auto& [section_name, members] : config) {
    if (lower(section_name.str()) != section || !members.is_table()) continue;
    for (const auto& [name, value] : *members.as_table()) {
      if (lower(name.str()) == key) return &value;
    }
  }
  return nullptr;
}

toml::table parse_conf_file(const std::string& path) {
  if (!exists(path)) return {};  // podman passes over a link to nowhere
  try {
    return toml::parse(read_file(path, mebibyte).value_or(""));
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}: line {}: {}", path, error.source().begin.line, error.description()));
  }
}

}  // namespace

Strings system_conf_files() { return with_drop_ins({vendors_file, operators_file}, {operators_file + ".d"}); }

Strings users_conf_files(const std::vector<unsigned>& version) {
  Strings files = version < std::vector<unsigned>{6} ? files_before_podman_6(version) : files_from_podman_6();
  if (!variable("CONTAINERS_CONF").empty()) files = {variable("CONTAINERS_CONF")};
  if (version >= std::vector<unsigned>{4, 5} && !variable("CONTAINERS_CONF_OVERRIDE").empty())
    files.push_back(variable("CONTAINERS_CONF_OVERRIDE"));
  return files;
}

Strings hook_directories_in(const Strings& files) {
  Strings directories{default_directory};
  bool append = false;  // podman keeps an `append` setting for the later files too
  for (const auto& path : files) {
    const toml::table config = parse_conf_file(path);
    const toml::node* entries = find_key(config, "engine", "hooks_dir");
    if (entries == nullptr || !entries->is_array()) continue;
    Strings named;
    for (const toml::node& entry : *entries->as_array()) {
      if (const auto directory = entry.value<std::string>()) named.push_back(*directory);
      if (const toml::table* options = entry.as_table()) append = (*options)["append"].value_or(false);
    }
    if (!append) directories.clear();
    directories.insert(directories.end(), named.begin(), named.end());
  }
  return directories;
}

std::optional<ConfLine> line_that_disables_cgroups(const Strings& files) {
  std::optional<ConfLine> found;
  for (const auto& path : files) {
    const toml::table config = parse_conf_file(path);
    const toml::node* mode = find_key(config, "containers", "cgroups");
    if (mode == nullptr) continue;
    found.reset();
    if (mode->value<std::string>() == "disabled") found = ConfLine{path, mode->source().begin.line};
  }
  return found;
}

}  // namespace gpuslot
