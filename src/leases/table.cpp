#include "leases/table.hpp"

#include "leases/file_format.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(Served, time, arrival)

namespace {

constexpr int served_format = 1;
constexpr std::string_view entry_suffix = ".json";

/// Reads and parses the file of a lease or a waiter. Returns nullopt if the file has gone since it was listed, or is
/// from an earlier boot.
template <typename Parser>
auto read_entry(const std::string& path, const Parser& parse) {
  const auto text = read_file(path, 4 * mebibyte);
  return text ? parse(*text) : std::nullopt;
}

}  // namespace

std::string lease_path(const std::string& id) { return fmt::format("{}/{}{}", paths::leases, id, entry_suffix); }

std::string waiter_path(const std::string& id) { return fmt::format("{}/{}{}", paths::queue, id, entry_suffix); }

Strings stored_ids(const char* directory) {
  const Fd opened(open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!opened && errno == ENOENT) throw Error("this host is not set up", "sudo gpuslot setup");
  check(opened.get(), "open", directory);
  Strings ids;
  for (std::string& name : list_directory(opened)) {
    if (!name.ends_with(entry_suffix)) continue;
    name.resize(name.size() - entry_suffix.size());
    // A file that is replaced meanwhile can be listed twice.
    if (is_id(name) && (ids.empty() || ids.back() != name)) ids.push_back(std::move(name));
  }
  return ids;
}

std::optional<Lease> live_lease(const std::string& id) { return read_entry(lease_path(id), parse_lease); }

Leases live_leases(Strings* damaged) {
  Leases leases;
  for (const auto& id : stored_ids(paths::leases)) {
    auto lease = attempt("read " + lease_path(id), [&] { return live_lease(id); });
    if (lease && *lease) leases.push_back(std::move(**lease));
    if (!lease && damaged != nullptr) damaged->push_back(lease_path(id));
  }
  std::ranges::stable_sort(leases, {}, &Lease::since);
  return leases;
}

std::optional<LeaseRequest> stored_waiter(const std::string& id) { return read_entry(waiter_path(id), parse_waiter); }

std::vector<LeaseRequest> stored_waiters() {
  std::vector<LeaseRequest> waiters;
  for (const auto& id : stored_ids(paths::queue)) {
    auto waiter = attempt("read " + waiter_path(id), [&] { return stored_waiter(id); });
    if (waiter && *waiter) waiters.push_back(std::move(**waiter));
  }
  std::ranges::sort(waiters, {}, rank_in_queue);
  return waiters;
}

std::vector<Waiter> read_queue() { return mapped(stored_waiters(), as_waiter); }

void drop_served(std::vector<Waiter>& queue, const Leases& leases) {
  std::erase_if(queue, [&](const Waiter& waiter) {
    return std::ranges::any_of(leases, [&](const Lease& lease) { return lease.id == waiter.id && !lease.result; });
  });
}

LastServed stored_served() {
  const Json users = member(load_if_stored(paths::served, served_format), "users");
  if (users.is_null()) return {};
  return attempt("read who was served last", [&] { return users.get<LastServed>(); }).value_or(LastServed{});
}

std::string served_text(const LastServed& served) { return dump_json({{"format", served_format}, {"users", served}}); }

bool has_members_files() {
  struct stat status {};
  return stat(paths::leases, &status) == 0 && (status.st_mode & S_IWGRP) != 0;
}

bool may_end(const Holder& holder) { return holder.uid == host_uid() || is_real_root(); }

TableWatch::TableWatch() : DirectoryWatch({paths::run, paths::leases, paths::queue}, IN_MOVED_TO | IN_DELETE) {}

}  // namespace gpuslot
