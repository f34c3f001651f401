#include "setup/podman.hpp"

#include "inventory/hook_call.hpp"
#include "setup/containers_conf.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

/// Returns the paths of the drop-ins that add the hook directory with `append`. podman 4.3 fails on `append`, but reads
/// neither of their directories. From podman 6 on, a drop-in there takes the place of gpuslot's system drop-in, which
/// has the same name and would otherwise come after a user's own files and hide the user's hooks.
Strings appending_drop_ins() {
  return mapped(std::array{"rootful", "rootless"}, [](const char* users) {
    return fmt::format("/etc/containers/containers.{}.conf.d/{}", users, basename(paths::podman_drop_in));
  });
}

}  // namespace

std::vector<unsigned> podman_version() {
  const Strings words = split(trim(is_on_path("podman") ? output_of({"podman", "--version"}).value_or("") : ""), ' ');
  const std::string text = words.empty() ? "" : words.back();
  return mapped(split(text.substr(0, text.find_first_of("-+~")), '.'),
                [](const auto& part) { return parse_number<unsigned>(part).value_or(0); });
}

std::string drop_in_with(Strings directories) {
  add_once(directories, paths::hook_directory);
  return fmt::format("[engine]\nhooks_dir = {}\n", Json(directories).dump());
}

std::string system_drop_in() {
  Strings files = system_conf_files();
  std::erase(files, paths::podman_drop_in);
  const Strings directories = hook_directories_in(files);
  // Rootful podman reads an empty list as two directories, and rootless podman as none. No list that includes gpuslot's
  // directory can keep both meanings.
  if (directories.empty())
    throw Error("'hooks_dir' in containers.conf is empty", "remove that key, or give it a folder");
  return "# Written by gpuslot setup: the hook folders of the other files here, and then its own.\n" +
         drop_in_with(directories);
}

void register_precreate(const Inventory& inventory, const SpecFiles& files) {
  const std::string file = fmt::format("{}/gpuslot.json", paths::hook_directory);
  if (!inventory.settings.precreate || without_vfio(inventory).slots.empty()) {
    remove_file(paths::podman_drop_in);
    for (const auto& path : appending_drop_ins()) remove_file(path);
    remove_file(file);
    return;
  }
  // The `unleased` setting is passed as an argument, so that the hook need open no file for a container that has no
  // GPU.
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
    remove_file(paths::podman_drop_in);  // an old drop-in would override the operator's present settings
    throw;
  }
  make_directories(dirname(paths::podman_drop_in));
  replace_file(paths::podman_drop_in, text);
}

}  // namespace gpuslot
