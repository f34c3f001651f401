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

const std::string default_folder = "/usr/share/containers/oci/hooks.d";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// In podman's order, the last one winning.
Strings config_files(bool with_users_own) {
  Strings files{"/usr/share/containers/containers.conf"};
  Strings places{"/etc/containers/containers.conf"};
  if (with_users_own) {
    const std::string home = variable("XDG_CONFIG_HOME");
    places.push_back((home.empty() ? variable("HOME") + "/.config" : home) + "/containers/containers.conf");
  }
  for (const auto& place : places) {
    files.push_back(place);
    const std::string drop_ins = place + ".d/";
    for (const auto& name : list_folder(drop_ins)) {
      if (name.ends_with(".conf")) files.push_back(drop_ins + name);
    }
  }
  if (with_users_own && !variable("CONTAINERS_CONF").empty()) return {variable("CONTAINERS_CONF")};
  return files;
}

void read_hook_folders(const std::string& path, Strings& folders) {
  if (!exists(path)) return;  // podman passes over a link to nowhere
  try {
    const toml::table config = toml::parse(read_file(path, mebibyte).value_or(""));
    const toml::array* entries = config["engine"]["hooks_dir"].as_array();
    if (entries == nullptr) return;
    Strings named;
    bool append = false;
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

Strings users_hook_folders() {
  Strings folders{default_folder};
  for (const auto& path : config_files(true)) read_hook_folders(path, folders);
  return folders;
}

std::string drop_in_with(Strings folders) {
  add_once(folders, paths::hook_folder);
  return fmt::format("[engine]\nhooks_dir = {}\n", Json(folders).dump());
}

std::string system_drop_in() {
  Strings folders{default_folder};
  for (const auto& path : config_files(false)) {
    if (path != paths::podman_drop_in) read_hook_folders(path, folders);
  }
  // Rootful podman reads an empty list as two folders, and rootless podman as none. No longer list says both.
  if (folders.empty()) throw Error("'hooks_dir' in containers.conf is empty");
  return "# Written by gpuslot setup: the hook folders of the other files here, and then its own.\n" +
         drop_in_with(folders);
}

void register_precreate(const std::optional<std::string>& hook) {
  const std::string file = fmt::format("{}/gpuslot.json", paths::hook_folder);
  if (!hook) {
    unlink(paths::podman_drop_in);
    unlink(file.c_str());
    return;
  }
  make_folders(paths::hook_folder);
  replace_file(file, dump_json({{"version", "1.0.0"},
                                {"hook", HookCall{"precreate"}.entry(*hook)},
                                {"when", {{"always", true}}},
                                {"stages", Strings{"precreate"}}},
                               2));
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
