#include "setup/podman.hpp"

#include <toml++/toml.h>

#include <cstdlib>

#include "inventory/hook_call.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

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

/// These files, and then the drop-ins in these directories.
Strings with_drop_ins(Strings files, const Strings& directories) {
  for (const auto& directory : directories) {
    for (const auto& name : list_directory(directory)) {
      if (name.ends_with(".conf")) files.push_back(fmt::format("{}/{}", directory, name));
    }
  }
  return files;
}

/// The drop-in directories that are for this user alone, beside a main file.
Strings directories_by_user(const std::string& main_file) {
  const std::string base = dirname(main_file) + "/containers";
  if (geteuid() == 0) return {base + ".rootful.conf.d"};
  return {base + ".rootless.conf.d", fmt::format("{}.rootless.conf.d/{}", base, geteuid())};
}

/// As every podman before 6 reads them for every user, the last one winning.
Strings system_files() { return with_drop_ins({vendors_file, operators_file}, {operators_file + ".d"}); }

Strings files_before_podman_6(const std::vector<unsigned>& version) {
  Strings files = system_files();
  if (version >= std::vector<unsigned>{5, 7} && geteuid() != 0) {
    files.push_back(dirname(operators_file) + "/containers.rootless.conf");
    files = with_drop_ins(files, directories_by_user(operators_file));
  }
  files.push_back(users_file());
  return with_drop_ins(files, {users_file() + ".d"});
}

/// One main file, then all drop-ins by name. Of two with one name, only that in the later directory is read.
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

/// podman 4.3 fails on `append`, but reads neither of these directories. From podman 6 on, a file there takes the place
/// of our first, which would otherwise come after a user's own and hide their hooks.
Strings appending_drop_ins() {
  return mapped(std::array{"rootful", "rootless"}, [](const char* users) {
    return fmt::format("/etc/containers/containers.{}.conf.d/{}", users, basename(paths::podman_drop_in));
  });
}

Strings hook_directories_in(const Strings& files) {
  Strings directories{default_directory};
  bool append = false;  // once set, it holds for the later files too
  for (const auto& path : files) {
    if (!exists(path)) continue;  // podman passes over a link to nowhere
    try {
      const toml::table config = toml::parse(read_file(path, mebibyte).value_or(""));
      const toml::array* entries = config["engine"]["hooks_dir"].as_array();
      if (entries == nullptr) continue;
      Strings named;
      for (const toml::node& entry : *entries) {
        if (const auto directory = entry.value<std::string>()) named.push_back(*directory);
        if (const toml::table* options = entry.as_table()) append = (*options)["append"].value_or(false);
      }
      if (!append) directories.clear();
      directories.insert(directories.end(), named.begin(), named.end());
    } catch (const toml::parse_error& error) {
      throw Error(fmt::format("{}: line {}: {}", path, error.source().begin.line, error.description()));
    }
  }
  return directories;
}

}  // namespace

std::vector<unsigned> podman_version() {
  const Strings words = split(trim(is_on_path("podman") ? output_of({"podman", "--version"}).value_or("") : ""), ' ');
  const std::string text = words.empty() ? "" : words.back();
  return mapped(split(text.substr(0, text.find_first_of("-+~")), '.'),
                [](const auto& part) { return parse_number<unsigned>(part).value_or(0); });
}

Strings users_hook_directories(const std::vector<unsigned>& version) {
  Strings files = version < std::vector<unsigned>{6} ? files_before_podman_6(version) : files_from_podman_6();
  if (!variable("CONTAINERS_CONF").empty()) files = {variable("CONTAINERS_CONF")};
  if (!variable("CONTAINERS_CONF_OVERRIDE").empty()) files.push_back(variable("CONTAINERS_CONF_OVERRIDE"));
  return hook_directories_in(files);
}

std::string drop_in_with(Strings directories) {
  add_once(directories, paths::hook_directory);
  return fmt::format("[engine]\nhooks_dir = {}\n", Json(directories).dump());
}

std::string system_drop_in() {
  Strings files = system_files();
  std::erase(files, paths::podman_drop_in);
  const Strings directories = hook_directories_in(files);
  // Rootful podman reads an empty list as two directories, and rootless podman as none. No longer list says both.
  if (directories.empty())
    throw Error("'hooks_dir' in containers.conf is empty", "remove that key, or give it a folder");
  return "# Written by gpuslot setup: the hook folders of the other files here, and then its own.\n" +
         drop_in_with(directories);
}

void register_precreate(const Inventory& inventory, const SpecFiles& files) {
  const std::string file = fmt::format("{}/gpuslot.json", paths::hook_directory);
  if (!inventory.settings.precreate || without_vfio(inventory).slots.empty()) {
    unlink(paths::podman_drop_in);
    for (const auto& path : appending_drop_ins()) unlink(path.c_str());
    unlink(file.c_str());
    return;
  }
  // The mode is an argument, so that the hook need open no file for a container that has no GPU.
  const HookCall call{
      .stage = "precreate", .deny_unleased = inventory.settings.deny_unleased, .profile = files.profile};
  make_directories(paths::hook_directory);
  replace_file(file, dump_json({{"version", "1.0.0"},
                                {"hook", call.entry(files.hook)},
                                {"when", {{"always", true}}},
                                {"stages", Strings{"precreate"}}},
                               2));
  for (const auto& path : appending_drop_ins()) {
    make_directories(dirname(path));
    replace_file(path, fmt::format("# Written by gpuslot setup, for podman 5.7 and newer.\n[engine]\nhooks_dir = "
                                   "[\"{}\", {{append = true}}]\n",
                                   paths::hook_directory));
  }
  std::string text;
  try {
    text = system_drop_in();
  } catch (const Error&) {
    unlink(paths::podman_drop_in);  // an old one would override what the operator has now
    throw;
  }
  make_directories(dirname(paths::podman_drop_in));
  replace_file(paths::podman_drop_in, text);
}

}  // namespace gpuslot
