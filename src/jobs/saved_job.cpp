#include "jobs/saved_job.hpp"

#include <sys/utsname.h>

#include <cstdio>

#include "jobs/command_log.hpp"
#include "jobs/own_state.hpp"
#include "leases/table.hpp"
#include "sys/clock.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr const char* saved_folder = "detached";
/// A saved job's file has this header and then KEY=VALUE items, each ending in a NUL. JSON could not hold every
/// possible word and variable.
constexpr std::string_view saved_format = "gpuslot job, format 1";
constexpr std::size_t most_saved_jobs = 5000;
constexpr Duration time_to_keep = std::chrono::days(30);

std::string file_name(const SavedName& name) {
  return fmt::format("{:013}-{}{}{}", name.time.count(), name.id, name.retried_as.empty() ? "" : "-", name.retried_as);
}

std::string host_name() {
  utsname system{};
  check(uname(&system), "uname");
  return system.nodename;
}

std::string saved_text(const SavedJob& job) {
  std::string text = std::string(saved_format) + '\0';
  const auto add = [&](std::string_view key, const Strings& values) {
    for (const auto& value : values) text += fmt::format("{}={}{}", key, value, '\0');
  };
  add("host", {job.host});
  add("boot", {job.boot});
  add("obstacle", {job.obstacle});
  add("directory", {job.directory});
  add("umask", {fmt::format("{:03o}", job.umask)});
  add("option", job.options);
  add("word", job.command);
  add("has_variables", {job.variables ? "yes" : "no"});
  add("variable", job.variables.value_or(Strings{}));
  return text;
}

}  // namespace

SavedJob describe_this_job(const std::string& id, Strings options, Strings command) {
  SavedJob job{.name = {unix_time(), id.substr(0, recorded_id_length)},
               .host = host_name(),
               .boot = boot_id(),
               .directory = working_directory(),
               .umask = umask(0),
               .options = std::move(options),
               .command = std::move(command)};
  umask(job.umask);
  Strings& variables = job.variables.emplace();
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  return job;
}

bool is_of_this_host(const SavedJob& job) { return job.host == host_name(); }

void save_job(const SavedJob& job, bool is_lasting) {
  const Fd folder = open_own_state(saved_folder, true);
  const std::string name = file_name(job.name);
  const std::string draft = fmt::format("{}.{:.8}", name, random_id());
  try {
    const Fd file = append_to_own_file(folder, draft, saved_text(job));
    if (is_lasting) check(fsync(file.get()), "sync", name);
    check(renameat(folder.get(), draft.c_str(), folder.get(), name.c_str()), "rename", name);
  } catch (const Error&) {
    unlinkat(folder.get(), draft.c_str(), 0);
    throw;
  }
  if (is_lasting) check(fsync(folder.get()), "sync", saved_folder);
}

void forget_job(const SavedName& name) {
  const Fd folder = open_own_state(saved_folder, false);
  if (folder && unlinkat(folder.get(), file_name(name).c_str(), 0) < 0 && errno != ENOENT)
    fail_errno("remove", file_name(name));
}

SavedJob load_job(const SavedName& name) {
  const std::string path = fmt::format("{}/{}/{}", own_state_path(), saved_folder, file_name(name));
  const Fd file = open_at(open_own_state(saved_folder, false).get(), file_name(name), O_RDONLY | O_NOFOLLOW);
  const std::string text = read_all(file.get(), path, 16 * mebibyte);
  std::map<std::string, Strings> values;
  for (const auto& item : split(text, '\0')) {
    if (const std::size_t equals = item.find('='); equals != std::string::npos)
      values[item.substr(0, equals)].push_back(item.substr(equals + 1));
  }
  if (!text.starts_with(std::string(saved_format) + '\0') || !text.ends_with('\0') || !values.contains("has_variables"))
    throw Error(quote(path) + " is damaged, or is of a later gpuslot");
  const auto value_of = [&](const char* key) { return join(values[key], ""); };
  return {.name = name,
          .host = value_of("host"),
          .boot = value_of("boot"),
          .obstacle = value_of("obstacle"),
          .directory = value_of("directory"),
          .umask = parse_number<mode_t>(value_of("umask"), 8).value_or(077),
          .options = values["option"],
          .command = values["word"],
          .variables = value_of("has_variables") == "yes" ? std::optional(values["variable"]) : std::nullopt};
}

std::vector<SavedName> saved_jobs() {
  const Fd folder = open_own_state(saved_folder, false);
  if (!folder) return {};
  std::vector<SavedName> names;
  for (const auto& name : list_directory(folder)) {
    const Strings parts = split(name, '-');
    const auto time = parse_number<std::int64_t>(parts[0]);
    if (time && (parts.size() == 2 || parts.size() == 3) && is_hex(parts.back()))
      names.push_back({Duration(*time), parts[1], parts.size() == 3 ? parts[2] : ""});
  }
  return names;
}

void prune_saved_jobs() {
  const std::vector<SavedName> names = saved_jobs();
  const auto is_past_limits = [&](std::size_t index) {
    return index < names.size() &&
           (names.size() - index > most_saved_jobs || names[index].time < unix_time() - time_to_keep);
  };
  if (!is_past_limits(0)) return;
  std::set<std::string> live;
  for (const char* directory : {paths::queue, paths::leases}) {
    for (const auto& id : stored_ids(directory)) live.insert(id.substr(0, recorded_id_length));
  }
  for (std::size_t index = 0; is_past_limits(index); ++index) {
    if (!live.contains(names[index].id)) forget_job(names[index]);
  }
}

}  // namespace gpuslot
