#include "service/upgrade.hpp"

#include <cstdio>

#include "confine/membership.hpp"
#include "inventory/access.hpp"
#include "inventory/store.hpp"
#include "leases/file_format.hpp"
#include "leases/last_holders.hpp"
#include "leases/log.hpp"
#include "service/confinement.hpp"
#include "service/exit_codes.hpp"
#include "service/store.hpp"
#include "sys/clock.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr uid_t nobody_uid = 65534;
/// The folder that the members' folders are moved to. Only root may enter it, and it is gone after the next boot.
const std::string retired = std::string(paths::run) + "/retired";

struct MembersFile {
  std::string text;  ///< "" if the file cannot be read
  uid_t owner = nobody_uid;
};

MembersFile read_members_file(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file || !S_ISREG(stat_of(file).st_mode)) return {};
  const struct stat status = stat_of(file);
  // A member can make a hard link to any file that they can write, even one of root's. So the owner counts only for a
  // file with one link that nobody else can write.
  const bool is_owners_word = status.st_nlink == 1 && (status.st_mode & 022) == 0;
  return {read_end(file, 0, mebibyte, path), is_owners_word ? status.st_uid : nobody_uid};
}

/// Returns the same process as the service's pid namespace knows it. Returns an empty id if the process is in another
/// namespace and cannot be found.
ProcessId in_our_namespace(const ProcessId& id) {
  if (id.pid_namespace == our_namespace("pid")) return id;
  for (const auto& name : list_directory("/proc")) {
    const pid_t pid = parse_number<pid_t>(name).value_or(0);
    if (pid == 0 || version_of(fmt::format("/proc/{}/ns/pid", pid).c_str()).inode != id.pid_namespace) continue;
    if (read_proc(pid, "status").value_or("").find(fmt::format("\t{}\nNSpgid:", id.pid)) != std::string::npos)
      return attempt("find a lease's process", [&] { return identify(pid); }).value_or(ProcessId{});
  }
  return {};
}

Holder holder_in(const Json& json, uid_t owner) {
  Holder holder{named(holder_kind_names, text_member(json, "kind"), HolderKind::job), owner, json.at("name"),
                json.at("container")};
  if (!is_made_of(holder.container, "_+-.")) throw Error("the container's id is malformed");
  holder.program = text_member(json, "program");
  holder.words = json.value("words", 0U);
  return holder;
}

/// Reads the processes of a lease in format 1. Its list has the main process first and the caller last. Release 0.3
/// lists the monitor of `run` between them.
Processes processes_in(const Json& json) {
  const auto listed = mapped(json.at("processes").get<std::vector<ProcessId>>(), in_our_namespace);
  Processes processes{listed.at(0)};
  if (listed.size() > 1) processes.caller = listed.back();
  const auto watcher = ProcessId::parse(text_member(json, "watcher"));
  if (listed.size() == 3) {
    processes.reaper = listed[1];
  } else {
    processes.reaper = watcher ? in_our_namespace(*watcher) : ProcessId{};
  }
  return processes;
}

/// Parses a lease in format 1. Returns nullopt for a lease from an earlier boot.
std::optional<Lease> parse_format_1(const MembersFile& file) {
  const Json json = parse_stored(file.text, "lease", 1);
  if (is_another_boot(json.at("boot"))) return std::nullopt;
  Lease lease{.id = json.at("id"), .has_begun = true};
  lease.holder = holder_in(json, file.owner);
  lease.holder.processes = processes_in(json);
  lease.needs.requests = json.at("requests").get<Strings>();
  lease.needs.for_probe = lease.holder.kind == HolderKind::probe;
  lease.needs.every_share = json.contains("every_share");
  lease.needs.exclusive_in = text_member(json, "exclusive_in");
  if (json.contains("scheduler")) {
    lease.needs.allocation.emplace().scheduler = json["scheduler"];
    lease.needs.allocation->gpus = json.at("allocation").get<std::vector<GpuId>>();
    lease.needs.allocation->sharing_job = text_member(json, "sharing_job");
  }
  lease.nesting.parent = json.at("parent");
  lease.nesting.root = json.at("root");
  lease.nesting.member = json.value("member", 0U);
  lease.nesting.counted_in = json.value("counted_in", lease.nesting.root);
  lease.held.slots = json.at("slots").get<Strings>();
  lease.held.gpus = json.at("gpus").get<std::vector<GpuId>>();
  lease.held.nodes = json.at("nodes").get<std::vector<DeviceNumber>>();
  for (const auto& [card, count] : member(json, "partitions").items())
    lease.held.partitions[Json(card).get<GpuId>()] = count;
  lease.isolation = named(isolation_names, text_member(json, "isolation"), Isolation::none);
  lease.cgroup = text_member(json, "cgroup");
  lease.since = std::min(json.at("since_ms").get<Duration>(), uptime());
  lease.waited = json.at("waited_ms").get<Duration>();
  lease.deadline = member(json, "deadline_ms").get<std::optional<Duration>>();
  lease.ends = member(json, "ends_ms").get<std::optional<Duration>>();
  lease.idle_limit = member(json, "idle_limit_ms").get<std::optional<Duration>>();
  lease.standby = json.contains("standby");
  if (lease.held.gpus.empty()) throw Error("it has no GPU");
  return lease;
}

/// Returns a lease that stands in for a file that cannot be read, going by the file's name, which has the form
/// "lease-PID-RANDOM.NAMESPACE.MONITOR.NUMBER...". The lease holds the cards with those numbers, or else all cards, for
/// as long as process PID lives.
Lease lease_by_name(const std::string& name, const Inventory& inventory) {
  Selection gpus;
  const Strings parts = split(name, '.');
  for (std::size_t index = 3; index < parts.size(); ++index) {
    for (const Gpu& gpu : inventory.gpus) {
      if (gpu.number && gpu.number == parse_number<unsigned>(parts[index]))
        std::ranges::copy(inventory.find({gpu.id.card()}), std::back_inserter(gpus));
    }
  }
  Lease lease{.has_begun = true};
  lease.since = uptime();
  lease.holder = {.uid = nobody_uid, .name = "a damaged lease"};
  lease.holder.processes = {.main = with_pid_alone(parse_number<pid_t>(split(name, '-').at(1)).value_or(0)),
                            .is_anothers = true};
  lease.held = holding_of(inventory, gpus.empty() ? inventory.offered() : gpus);
  return lease;
}

/// Returns the cgroup that the lease names, or that its container is in, if that cgroup can belong to the lease's
/// owner. Returns "" otherwise.
std::string own_cgroup(const Lease& lease) {
  const Holder& holder = lease.holder;
  if (holder.processes.is_anothers || !host_has_cgroup_v2()) return "";
  if (lease.is_run()) {
    const bool is_plain = real_path(cgroup_directory(lease.cgroup)) == cgroup_directory(lease.cgroup);
    return lease.cgroup.starts_with('/') && is_plain && is_job_cgroup_of(lease.cgroup, holder.uid) ? lease.cgroup : "";
  }
  if (holder.kind != HolderKind::container || holder.container.size() != 64 || !is_alive(holder.processes.main))
    return "";
  // The container's first process may have moved to a child cgroup, as systemd does.
  const std::string path = cgroup_path_of(holder.processes.main.pid, "");
  const std::size_t id = path.find(holder.container);
  const std::string own = id == std::string::npos ? "" : path.substr(0, path.find('/', id));
  return !own.empty() && is_delegated_to(own, holder.uid) ? own : "";
}

/// Drops the lease's claims to any process or cgroup that is not its owner's, and takes over from the lease's monitor.
void check_claims(Lease& lease, const Inventory& inventory) {
  Processes& processes = lease.holder.processes;
  const uid_t owner = lease.holder.uid;
  const auto monitor = processes.reaper ? process_of_user(*processes.reaper, owner) : std::nullopt;
  if (!monitor) processes.reaper = ProcessId{};
  if (processes.caller && !process_of_user(*processes.caller, owner)) processes.caller = ProcessId{};
  // The command of `run` may have become root's through sudo.
  const bool is_owners =
      process_of_user(processes.main, owner) || (monitor && parent_pid(processes.main.pid) == monitor->pid);
  processes.is_anothers = processes.is_anothers || owner == nobody_uid || (is_alive(processes.main) && !is_owners);
  if (lease.holder.kind == HolderKind::probe && owner != 0) lease.holder.kind = HolderKind::job;

  lease.cgroup = attempt("find a lease's cgroup", [&] { return own_cgroup(lease); }).value_or("");
  Fd directory(lease.cgroup.empty() ? -1
                                    : open(cgroup_directory(lease.cgroup).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) lease.cgroup.clear();  // the holder may have ended just now
  if (directory) {
    const Cgroup cgroup{lease.cgroup, std::move(directory)};
    lease.cgroup_id = stat_of(cgroup.directory).st_ino;
    // Only the member's file says that the cgroup has a fence, and the guard admits whatever is fenced. So the cgroup
    // is fenced again.
    const auto fence_again = [&] { fence_holder(cgroup, lease, inventory, nodes_of_excluded_gpus(inventory)); };
    if (lease.isolation == Isolation::fenced && !attempt("fence a lease again", fence_again))
      lease.isolation = Isolation::none;
  }

  // A job's monitor is the parent of its command. A stopped monitor cannot reap the command, so the service can read
  // the exit status.
  const bool is_monitor = monitor && read_proc(monitor->pid, "comm") == "gpuslot-monitor";
  if (is_monitor && lease.is_run() && is_alive(processes.main)) monitor->signal(SIGSTOP);
  if (lease.is_run()) return;
  if (is_monitor) monitor->signal(SIGKILL);
  processes.reaper =
      lease.holder.kind == HolderKind::container ? conmon_above(processes.main.pid, owner) : std::nullopt;
}

void take_in_lease(const std::string& folder, const std::string& name, const Inventory& inventory) {
  const MembersFile file = read_members_file(folder + "/" + name);
  auto lease = attempt("read " + name, [&] { return parse_format_1(file); }).value_or(lease_by_name(name, inventory));
  if (!lease || lease->held.gpus.empty()) return;
  if (!is_id(lease->id) || exists(lease_path(lease->id))) lease->id = random_id();
  lease->held.numbers = holding_of(inventory, inventory.find(lease->held.gpus)).numbers;
  check_claims(*lease, inventory);
  replace_in_run(lease_path(lease->id), lease_text(*lease));
}

/// Logs a waiter of the earlier release as lost. The waiter's process finds that the lock has gone, and ends with an
/// error.
void log_lost_waiter(const std::string& path) {
  const MembersFile file = read_members_file(path);
  const Json json = parse_stored(file.text, "waiter", 1);
  Event event =
      holder_event(EventType::lost, json.at("id"), holder_in(json, file.owner), json.at("requests").get<Strings>());
  event.message = "gpuslot was upgraded while it waited";
  event.exit_code = 1;
  if (json.at("kind") != "probe") record(event);
}

/// Swaps a folder that members can write for a new one of root's. The swap is atomic, so the path always exists.
void retire_folder(const char* path) {
  const std::string aside = retired + "/" + basename(path);
  make_directories(path);
  if ((stat_of(open_path(path, O_PATH)).st_mode & S_IWGRP) == 0) return;
  make_directories(aside);
  check(renameat2(AT_FDCWD, aside.c_str(), AT_FDCWD, path, RENAME_EXCHANGE), "replace", path);
  check(chmod(aside.c_str(), 0700), "chmod", aside);
}

void close_to_members() {
  const std::string run = paths::run;
  make_directories(retired);
  check(chmod(retired.c_str(), 0700), "chmod", retired);
  // With the lock gone, a request of the earlier release grants itself nothing, even as root.
  const Fd lock(open((run + "/lock").c_str(), O_RDWR | O_CLOEXEC));
  if (lock) lock_within(lock, std::chrono::seconds(1));
  for (const char* name : {"/lock", "/fence.sock", "/health.sock", "/setup-wanted"}) unlink((run + name).c_str());
  std::rename((run + "/presences").c_str(), (retired + "/presences").c_str());
  // The file is replaced by a copy, since a member may still have it open.
  if (const Fd holders(open(paths::last_holders, O_RDONLY | O_CLOEXEC)); holders)
    replace_in_run(paths::last_holders, read_end(holders, 0, last_holders_size, paths::last_holders));
  // The leases' folder comes last, since its old mode is the sign that the upgrade is still to be done.
  for (const char* path : {paths::trespass, paths::queue, paths::leases}) retire_folder(path);
}

}  // namespace

void take_in_members_files() {
  if (has_members_files()) close_to_members();
  for (const char* path : {paths::leases, paths::queue}) {
    const std::string folder = retired + "/" + basename(path);
    if (!exists(folder)) continue;
    const Inventory inventory = load_inventory_if_any().value_or(Inventory{});
    for (const auto& name : list_directory(folder)) {
      const std::string file = fmt::format("{}/{}", folder, name);
      // A name that ends in "~" is that of a lease whose end has been logged.
      if (name.starts_with("lease-") && !name.ends_with('~') && path == paths::leases)
        take_in_lease(folder, name, inventory);
      if (name.starts_with("wait-")) attempt("log a waiter as lost", [&] { log_lost_waiter(file); });
      unlink(file.c_str());
    }
    check(std::rename(folder.c_str(), (folder + ".done").c_str()), "rename", folder);
  }
}

}  // namespace gpuslot
