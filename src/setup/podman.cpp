#include "setup/podman.hpp"

#include <toml++/toml.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "inventory/hook_call.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

const std::string vendors_file = "/usr/share/containers/containers.conf";
const std::string operators_file = "/etc/containers/containers.conf";
const std::string default_folder = "/usr/share/containers/oci/hooks.d";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string users_file() {
  const std::string home = variable("XDG_CONFIG_HOME");
  return (home.empty() ? variable("HOME") + "/.config" : home) + "/containers/containers.conf";
}

Strings drop_ins_in(const std::string& folder) {
  Strings files;
  for (const auto& name : list_folder(folder)) {
    if (name.ends_with(".conf")) files.push_back(fmt::format("{}/{}", folder, name));
  }
  return files;
}

/// The drop-in folders that are for this user alone, beside a main file.
Strings folders_by_user(const std::string& main_file) {
  const std::string base = parent_of(main_file) + "/containers";
  if (geteuid() == 0) return {base + ".rootful.conf.d"};
  return {base + ".rootless.conf.d", fmt::format("{}.rootless.conf.d/{}", base, geteuid())};
}

/// As every podman before 6 reads them for every user, the last one winning.
Strings system_files() {
  Strings files{vendors_file, operators_file};
  for (const auto& file : drop_ins_in(operators_file + ".d")) files.push_back(file);
  return files;
}

Strings files_before_podman_6(const std::vector<unsigned>& version) {
  Strings files = system_files();
  const auto add = [&](const std::string& folder) {
    for (const auto& file : drop_ins_in(folder)) files.push_back(file);
  };
  if (version >= std::vector<unsigned>{5, 7} && geteuid() != 0) {
    files.push_back(parent_of(operators_file) + "/containers.rootless.conf");
    for (const auto& folder : folders_by_user(operators_file)) add(folder);
  }
  files.push_back(users_file());
  add(users_file() + ".d");
  return files;
}

/// One main file, then all drop-ins by name. Of two with one name, only that in the later folder is read.
Strings files_from_podman_6() {
  Strings files{vendors_file};
  std::map<std::string, std::string> by_name;
  for (const auto& main_file : {vendors_file, operators_file, users_file()}) {
    if (exists(main_file)) files[0] = main_file;
    Strings folders = main_file == users_file() ? Strings{} : folders_by_user(main_file);
    folders.insert(folders.begin(), main_file + ".d");
    for (const auto& folder : folders) {
      for (const auto& file : drop_ins_in(folder)) by_name[name_of(file)] = file;
    }
  }
  for (const auto& entry : by_name) files.push_back(entry.second);
  return files;
}

/// podman 4.3 fails on `append`, but reads neither of these folders. From podman 6 on, a file there takes the place of
/// our first, which would otherwise come after a user's own and hide their hooks.
Strings appending_drop_ins() {
  return mapped(std::array{"rootful", "rootless"}, [](const char* users) {
    return fmt::format("/etc/containers/containers.{}.conf.d/{}", users, name_of(paths::podman_drop_in));
  });
}

/// `append`, once set, holds for the later files too.
void read_hook_folders(const std::string& path, Strings& folders, bool& append) {
  if (!exists(path)) return;  // podman passes over a link to nowhere
  try {
    const toml::table config = toml::parse(read_file(path, mebibyte).value_or(""));
    const toml::array* entries = config["engine"]["hooks_dir"].as_array();
    if (entries == nullptr) return;
    Strings named;
    for (const toml::node& entry : *entries) {
      if (const auto folder = entry.value<std::string>()) named.push_back(*folder);
      if (const toml::table* options = entry.as_table()) append = (*options)["append"].value_or(false);
    }
    if (!append) folders.clear();
    folders.insert(folders.end(), named.begin(), named.end());
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}: line {}: {}", path, error.source().begin.line, error.description()));
  }
}

}  // namespace

Strings users_hook_folders(const std::vector<unsigned>& version) {
  Strings files = version < std::vector<unsigned>{6} ? files_before_podman_6(version) : files_from_podman_6();
  if (!variable("CONTAINERS_CONF").empty()) files = {variable("CONTAINERS_CONF")};
  if (!variable("CONTAINERS_CONF_OVERRIDE").empty()) files.push_back(variable("CONTAINERS_CONF_OVERRIDE"));
  Strings folders{default_folder};
  bool append = false;
  for (const auto& path : files) read_hook_folders(path, folders, append);
  return folders;
}

std::string drop_in_with(Strings folders) {
  add_once(folders, paths::hook_folder);
  return fmt::format("[engine]\nhooks_dir = {}\n", Json(folders).dump());
}

std::string system_drop_in() {
  Strings folders{default_folder};
  bool append = false;
  for (const auto& path : system_files()) {
    if (path != paths::podman_drop_in) read_hook_folders(path, folders, append);
  }
  // Rootful podman reads an empty list as two folders, and rootless podman as none. No longer list says both.
  if (folders.empty())
    throw Error("'hooks_dir' in containers.conf is empty. Fix: remove that key, or give it a folder");
  return "# Written by gpuslot setup: the hook folders of the other files here, and then its own.\n" +
         drop_in_with(folders);
}

void register_precreate(const std::optional<std::string>& hook) {
  const std::string file = fmt::format("{}/gpuslot.json", paths::hook_folder);
  if (!hook) {
    unlink(paths::podman_drop_in);
    for (const auto& path : appending_drop_ins()) unlink(path.c_str());
    unlink(file.c_str());
    return;
  }
  make_folders(paths::hook_folder);
  replace_file(file, dump_json({{"version", "1.0.0"},
                                {"hook", HookCall{"precreate"}.entry(*hook)},
                                {"when", {{"always", true}}},
                                {"stages", Strings{"precreate"}}},
                               2));
  for (const auto& path : appending_drop_ins()) {
    make_folders(parent_of(path));
    replace_file(path, fmt::format("# Written by gpuslot setup, for podman 5.7 and newer.\n[engine]\nhooks_dir = "
                                   "[\"{}\", {{append = true}}]\n",
                                   paths::hook_folder));
  }
  std::string text;
  try {
    text = system_drop_in();
  } catch (const Error&) {
    unlink(paths::podman_drop_in);  // an old one would override what the operator has now
    throw;
  }
  make_folders(parent_of(paths::podman_drop_in));
  replace_file(paths::podman_drop_in, text);
}

}  // namespace gpuslot
