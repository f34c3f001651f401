#include "cdi/installed.hpp"

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/paths.hpp"
#include "sys/yaml.hpp"

namespace gpuslot {
namespace {

bool is_spec_name(const std::string& name) { return name.ends_with(".json") || name.ends_with(".yaml"); }

void note_clash(CheckedFile& earlier, CheckedFile& later) {
  const auto both = std::ranges::find_first_of(earlier.devices, later.devices);
  if (earlier.kind != later.kind || both == earlier.devices.end()) return;
  const std::string name = quote(fmt::format("{}={}", earlier.kind, *both));
  if (dirname(earlier.path) == dirname(later.path)) {
    earlier.verdict.problems.push_back(fmt::format("{} is also in {}, so neither can be used", name, later.path));
    later.verdict.problems.push_back(fmt::format("{} is also in {}, so neither can be used", name, earlier.path));
  } else if (later.path == paths::cdi_spec && has_spec_link()) {
    earlier.verdict.problems.push_back(
        fmt::format("{} is shadowed by {}, and clashes with its link {}, so neither can be used", name, later.path,
                    paths::cdi_link));
  } else {
    earlier.verdict.problems.push_back(fmt::format("{} is shadowed by {}", name, later.path));
  }
}

}  // namespace

CheckedFile check_spec_file(const std::string& path) {
  CheckedFile file{path};
  try {
    // Engines read both kinds of file as YAML.
    const Json spec = parse_yaml(read_all(open_path(path, O_RDONLY).get(), path, 16 * mebibyte));
    file.kind = text_member(spec, "kind");
    for (const Json& device : member(spec, "devices")) file.devices.push_back(text_member(device, "name"));
    file.verdict = validate_spec(spec, exists);
  } catch (const Error& error) {
    file.verdict.problems.emplace_back(error.what());
  }
  if (!is_spec_name(path) && !path.starts_with("/dev/")) {
    file.verdict.problems.emplace_back("engines load only files that end in .json or .yaml");
  }
  return file;
}

bool has_spec_link() {
  std::array<char, 256> target{};
  return readlink(paths::cdi_link, target.data(), target.size() - 1) > 0 &&
         std::string_view(target.data()) == paths::cdi_spec;
}

void update_spec_link(const std::string& kind, bool is_needed) {
  const std::string directory = dirname(paths::cdi_link);
  const bool is_there = has_spec_link();
  const auto is_in_the_way = [&](const std::string& name) {
    const std::string path = fmt::format("{}/{}", directory, name);
    return path == paths::cdi_link ? !is_there : is_spec_name(name) && check_spec_file(path).kind == kind;
  };
  const bool wanted =
      is_needed && exists(paths::cdi_spec) && std::ranges::none_of(list_directory(directory), is_in_the_way);
  if (wanted == is_there) return;  // any change in the link's directory would trigger `setup` again
  if (wanted) {
    make_directories(directory);
    check(symlink(paths::cdi_spec, paths::cdi_link), "make the link", paths::cdi_link);
  } else {
    check(unlink(paths::cdi_link), "remove", paths::cdi_link);
  }
}

std::vector<CheckedFile> check_installed_specs() {
  std::vector<CheckedFile> files;
  for (const std::string directory : {"/etc/cdi/", "/run/cdi/"}) {  // a spec in the later directory wins
    for (const auto& name : list_directory(directory)) {
      if (!is_spec_name(name) && !name.ends_with(".yml")) continue;
      if (directory + name == paths::cdi_link && has_spec_link()) continue;
      CheckedFile file = check_spec_file(directory + name);
      if (!is_spec_name(name)) file.devices.clear();
      for (CheckedFile& earlier : files) note_clash(earlier, file);
      files.push_back(std::move(file));
    }
  }
  return files;
}

}  // namespace gpuslot
