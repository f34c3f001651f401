#include "cdi/spec.hpp"
#include "hardware/gpu.hpp"
#include "inventory/names.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Maps each field to the rank (see `versions`) of the CDI version that introduced it.
using Fields = std::map<std::string, unsigned>;

const Fields spec_fields{{"cdiVersion", 1}, {"kind", 1}, {"devices", 1}, {"containerEdits", 1}, {"annotations", 6}};
const Fields device_fields{{"name", 1}, {"containerEdits", 1}, {"annotations", 6}};
const Fields edit_fields{{"env", 1},      {"deviceNodes", 1},    {"hooks", 1},      {"mounts", 1},
                         {"intelRdt", 7}, {"additionalGids", 7}, {"netDevices", 11}};
const Fields node_fields{{"path", 1},        {"type", 1}, {"major", 1}, {"minor", 1},   {"fileMode", 1},
                         {"permissions", 1}, {"uid", 1},  {"gid", 1},   {"hostPath", 5}};
const Fields mount_fields{{"hostPath", 1}, {"containerPath", 1}, {"options", 1}, {"type", 4}};
const Fields hook_fields{{"hookName", 1}, {"path", 1}, {"args", 1}, {"env", 1}, {"timeout", 1}};

/// Maps each CDI version to its rank, and to the newest podman that is known not to load it.
const std::map<std::string, std::pair<unsigned, std::string>> versions{
    {"0.1.0", {1, ""}},     {"0.2.0", {2, ""}},    {"0.3.0", {3, ""}},    {"0.4.0", {4, ""}},
    {"0.5.0", {5, ""}},     {"0.6.0", {6, "4.3"}}, {"0.7.0", {7, "4.9"}}, {"0.8.0", {8, "4.9"}},
    {"1.0.0", {10, "5.4"}}, {"1.1.0", {11, "5.4"}}};

class Validator {
 public:
  explicit Validator(const std::function<bool(const std::string&)>& exists) : exists_(exists) {}

  SpecVerdict run(const Json& spec) {
    const auto version = versions.find(text_member(spec, "cdiVersion"));
    if (version == versions.end()) {
      problem("the spec", "its cdiVersion is missing or unknown");
    } else {
      version_ = version->second.first;
      if (const std::string& podman = version->second.second; !podman.empty()) {
        verdict_.notes.push_back(fmt::format("podman {} and older do not load cdiVersion {}", podman, version->first));
      }
    }
    check_fields("the spec", spec, spec_fields);
    const std::string kind = text_member(spec, "kind");
    if (!is_cdi_kind(kind, version_ >= 6))
      problem("the spec", fmt::format("its kind '{}' is not like vendor.com/gpu", kind));
    check_edits("the spec", member(spec, "containerEdits"));
    if (list("the spec", spec, "devices").empty()) problem("the spec", "it has no devices");
    Strings names;
    for (const Json& device : list("the spec", spec, "devices")) check_device(device, names);
    return std::move(verdict_);
  }

 private:
  void problem(const std::string& where, const std::string& what) {
    add_once(verdict_.problems, fmt::format("{}: {}", where, what));
  }

  const Json& list(const std::string& where, const Json& object, const char* key) {
    static const Json none = Json::array();
    const Json& value = member(object, key);
    if (!value.is_array() && !value.is_null()) problem(where, quote(key) + " is not a list");
    return value.is_array() ? value : none;
  }

  void check_fields(const std::string& where, const Json& object, const Fields& fields) {
    if (!object.is_object()) {
      problem(where, "an entry is not an object");
      return;
    }
    for (const auto& entry : object.items()) {
      // Go matches field names without regard to case.
      const auto field =
          std::ranges::find_if(fields, [&](const auto& known) { return lower(known.first) == lower(entry.key()); });
      if (field == fields.end()) {
        problem(where, fmt::format("the unknown field '{}' makes an engine drop the whole file", entry.key()));
      } else if (field->second > version_) {
        problem(where, quote(entry.key()) + " needs a newer cdiVersion");
      }
    }
  }

  void check_device(const Json& device, Strings& names) {
    const std::string name = text_member(device, "name");
    const std::string where = "device " + quote(name);
    check_fields(where, device, device_fields);
    if (!is_cdi_device_name(name)) problem(where, "a name has only letters and digits, with _ - . or : between");
    if (version_ < 5 && name.find_first_of("0123456789") == 0) problem(where, "a leading digit needs cdiVersion 0.5.0");
    if (contains(names, name)) problem(where, "it is defined twice");
    names.push_back(name);
    const Json& edits = member(device, "containerEdits");
    if (std::ranges::all_of(edits, [](const Json& edit) { return edit.empty(); })) {
      problem(where, "it has no edits, which makes an engine drop the whole file");
    }
    check_edits(where, edits);
  }

  void check_path(const std::string& where, const std::string& what, const std::string& path) {
    if (path.empty()) {
      problem(where, fmt::format("a {} has no path", what));
      return;
    }
    if (!exists_(path)) problem(where, fmt::format("the {} '{}' does not exist", what, path));
  }

  void check_env(const std::string& where, const Json& owner) {
    for (const Json& entry : list(where, owner, "env")) {
      const std::size_t equals = entry.is_string() ? entry.get<std::string>().find('=') : 0;
      if (equals == 0 || equals == std::string::npos) problem(where, "an entry of env is not NAME=value");
    }
  }

  void check_edits(const std::string& where, const Json& edits) {
    if (edits.is_null()) return;
    check_fields(where, edits, edit_fields);
    check_env(where, edits);
    for (const Json& node : list(where, edits, "deviceNodes")) {
      check_fields(where, node, node_fields);
      const std::string host_path = text_member(node, "hostPath");
      if (!node.contains("major")) check_path(where, "node", host_path.empty() ? text_member(node, "path") : host_path);
      if (!contains(std::array{"", "b", "c", "u", "p"}, text_member(node, "type")))
        problem(where, "a node's type is unknown");
      if (text_member(node, "permissions").find_first_not_of("rwm") != std::string::npos) {
        problem(where, "a node's permissions are not from 'rwm'");
      }
    }
    for (const Json& mount : list(where, edits, "mounts")) {
      check_fields(where, mount, mount_fields);
      const std::string source = text_member(mount, "hostPath");
      if (source.empty() || source.starts_with('/')) check_path(where, "mount", source);
      if (text_member(mount, "containerPath").empty()) problem(where, "a mount has no containerPath");
    }
    for (const Json& hook : list(where, edits, "hooks")) {
      check_fields(where, hook, hook_fields);
      check_path(where, "hook", text_member(hook, "path"));
      check_env(where, hook);
      if (!contains(hook_stages, text_member(hook, "hookName"))) problem(where, "a hook's hookName is unknown");
    }
  }

  const std::function<bool(const std::string&)>& exists_;
  unsigned version_ = std::numeric_limits<unsigned>::max();
  SpecVerdict verdict_;
};

}  // namespace

SpecVerdict validate_spec(const Json& spec, const std::function<bool(const std::string&)>& exists) {
  return Validator(exists).run(spec);
}

}  // namespace gpuslot
