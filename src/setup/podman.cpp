#include "setup/podman.hpp"

#include <toml++/toml.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "inventory/hook_call.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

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
    throw Error(path + ": line " + std::to_string(error.source().begin.line) + ": " + std::string(error.description()));
  }
}

}  // namespace

Strings podman_hook_folders(bool with_users_own) {
  Strings folders{default_folder};
  for (const auto& path : config_files(with_users_own)) read_hook_folders(path, folders);
  return folders;
}

void register_precreate(const std::optional<std::string>& hook) {
  Strings folders = podman_hook_folders(false);
  if (!hook) {
    folders.push_back(default_folder);
    for (const auto& folder : folders) unlink((folder + "/" + precreate_file).c_str());
    return;
  }
  const std::string text = dump_json({{"version", "1.0.0"},
                                      {"hook", HookCall{"precreate"}.entry(*hook)},
                                      {"when", {{"always", true}}},
                                      {"stages", Strings{"precreate"}}},
                                     2);
  // podman knows a hook by its file's name, so one that is in two folders still runs once.
  std::string failure = "'hooks_dir' in containers.conf names no folder";
  for (const auto& folder : folders) {
    try {
      make_folders(folder);
      return replace_file(folder + "/" + precreate_file, text);
    } catch (const Error& error) {
      failure = error.what();  // /usr may be read-only
    }
  }
  throw Error(failure);
}

}  // namespace gpuslot
