#include "leases/sightings.hpp"

#include "leases/table.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr int sighting_format = 1;
constexpr unsigned most_sightings = 1024;
constexpr std::size_t largest_sighting = std::size_t{16} << 10;

std::string sightings_prefix(const Lease& lease) { return fmt::format("{}-{}.", lease.holder.uid, lease.id); }

/// A lease's files are numbered from 0 with no gaps. Of two who link the same number, one fails and reads the other's.
std::string sighting_path(const Lease& lease, unsigned number) {
  return fmt::format("{}/{}{}", paths::trespass, sightings_prefix(lease), number);
}

/// Adds it to the list if it can be read. Returns false if there is no such file.
bool read_sighting(const std::string& path, ForeignProcesses& list) {
  const Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file) return errno != ENOENT;
  attempt("read the note of a trespasser", [&] {
    if (!S_ISREG(stat_of(file).st_mode)) return;
    const std::string text = read_all(file.get(), path, largest_sighting);
    add_foreign_process(list, parse_foreign_process(parse_stored(text, path, sighting_format)));
  });
  return true;
}

/// The file gets its name only once it is whole.
Fd draft_sighting(const ForeignProcess& trespasser) {
  Json json = foreign_process_json(trespasser);
  json["format"] = sighting_format;
  Fd file = open_path(paths::trespass, O_TMPFILE | O_WRONLY, 0644);
  check(fchmod(file.get(), 0644), "chmod in", paths::trespass);
  write_all(file.get(), dump_json(json), paths::trespass);
  return file;
}

}  // namespace

bool ForeignProcess::is_same(const ForeignProcess& other) const {
  // Each time namespace sees another start time.
  return process.pid == other.process.pid && process.pidfs_id == other.process.pidfs_id &&
         (process.start == other.process.start || process.time_namespace != other.process.time_namespace);
}

std::string ForeignProcess::describe() const {
  return fmt::format("process {} ({}) of {}", process.pid, command, uid ? user_name(*uid) : "another user");
}

Json foreign_process_json(const ForeignProcess& process) {
  return {{"process", process.process},
          {"uid", process.uid},
          {"command", process.command},
          {"slots", process.slots},
          {"gpus", process.gpus}};
}

ForeignProcess parse_foreign_process(const Json& json) {
  return {json.at("process").get<ProcessId>(), json.at("uid").get<std::optional<uid_t>>(), json.at("command"),
          json.at("slots").get<Strings>(), json.at("gpus").get<std::vector<GpuId>>()};
}

void add_foreign_process(ForeignProcesses& list, const ForeignProcess& process) {
  if (std::ranges::none_of(list, [&](const ForeignProcess& other) { return other.is_same(process); }))
    list.push_back(process);
}

Event foreign_event(const std::string& type, const ForeignProcess& process) {
  return {.type = type,
          .message = process.describe(),
          .user = process.uid ? local_user_name(*process.uid) : "",
          .slots = process.slots,
          .gpus = mapped(process.gpus, std::mem_fn(&GpuId::str)),
          .pid = process.process.pid,
          .command = process.command};
}

ForeignProcesses read_sightings(const Lease& lease) {
  ForeignProcesses list;
  for (unsigned number = 0; number < most_sightings; ++number) {
    if (!read_sighting(sighting_path(lease, number), list)) break;
  }
  return list;
}

bool add_sighting(const Lease& lease, const ForeignProcess& trespasser) {
  for (unsigned number = 0; number < most_sightings; ++number) {
    const std::string path = sighting_path(lease, number);
    ForeignProcesses there;
    if (!read_sighting(path, there)) {
      const auto draft = attempt("note a trespasser", [&] { return draft_sighting(trespasser); });
      if (!draft) return false;
      if (linkat(AT_FDCWD, path_of(*draft).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0) return true;
      if (errno != EEXIST) return false;
      read_sighting(path, there);
    }
    if (!there.empty() && there.front().is_same(trespasser)) return false;
  }
  return false;
}

void sweep_sightings() {
  Strings names = list_directory(paths::trespass);
  for (const Lease& lease : names.empty() ? Leases{} : live_leases())
    std::erase_if(names, [&](const std::string& name) { return name.starts_with(sightings_prefix(lease)); });
  for (const auto& name : names) unlink(fmt::format("{}/{}", paths::trespass, name).c_str());
}

}  // namespace gpuslot
