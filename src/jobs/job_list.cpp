#include "jobs/job_list.hpp"

#include <pwd.h>

#include "client/connection.hpp"
#include "jobs/command_log.hpp"
#include "leases/command.hpp"
#include "leases/file_format.hpp"
#include "leases/ledger.hpp"
#include "leases/table.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Returns the names by which the ledger may know this user. The ledger has a user's name if the user is in
/// /etc/passwd, and otherwise their number.
Strings names_in_ledger(const std::string& user) {
  const passwd* entry = getpwnam(user.c_str());
  const auto uid = entry != nullptr ? std::optional(entry->pw_uid) : parse_number<uid_t>(user);
  return uid ? Strings{user, local_user_name(*uid), std::to_string(*uid)} : Strings{user};
}

std::optional<JobState> state_in(const LedgerEntry& entry) {
  using Type = LedgerEntry::Type;
  if (entry.type == Type::lost || entry.type == Type::lost_waiter) return JobState::lost;
  if (entry.type == Type::cancelled || entry.type == Type::waiter) return JobState::cancelled;
  if (entry.type == Type::job || entry.type == Type::inner)
    return entry.has_passed ? JobState::passed : JobState::failed;
  return entry.type == Type::refusal && !entry.id.empty() ? std::optional(JobState::failed) : std::nullopt;
}

class JobSearch {
 public:
  explicit JobSearch(const JobFilter& filter)
      : filter_(filter),
        own_names_{local_user_name(host_uid()), std::to_string(host_uid())},
        users_(filter.user ? names_in_ledger(*filter.user) : Strings{}) {
    if (!filter.user && filter.ids.empty()) users_ = own_names_;
    warn_on_error([&] {
      for (SavedName& name : saved_jobs()) unseen_[name.id] = std::move(name);
    });
  }

  // A job goes from the queue to the leases and then to the ledger, so the three are read in that order.
  JobList run() {
    const std::vector<Waiter> queue = read_queue();
    const Leases leases = live_leases();
    sync_with_service();
    for (const Lease& lease : leases) add_holder(lease);
    for (const Waiter& waiter : queue) add_waiter(waiter);
    add_ended();
    add_own_commands();
    JobList list{.has_earlier = has_earlier_};
    for (auto& [key, job] : found_) list.jobs.push_back(std::move(job));
    std::ranges::stable_sort(list.jobs, {}, &ListedJob::submitted);
    return list;
  }

 private:
  [[nodiscard]] bool is_wanted(std::string_view id, std::string_view user, std::string_view name,
                               JobState state) const {
    const auto names_it = [&](const std::string& start) {
      return id.starts_with(std::string_view(start).substr(0, id.size()));
    };
    const bool has_state = (!filter_.failed && !filter_.lost) || (filter_.failed && state == JobState::failed) ||
                           (filter_.lost && state == JobState::lost);
    return has_state && (users_.empty() || contains(users_, user)) &&
           (!filter_.name || name == printable(*filter_.name)) &&
           (filter_.ids.empty() || std::ranges::any_of(filter_.ids, names_it));
  }

  /// Returns this user's saved job with this id, if there is one. Removes it from `unseen_`, which has the saved jobs
  /// that the host's files have not mentioned yet.
  std::optional<SavedName> take_saved(std::string_view id, std::string_view user) {
    const auto saved = contains(own_names_, user) ? unseen_.find(id) : unseen_.end();
    if (saved == unseen_.end()) return std::nullopt;
    SavedName name = saved->second;
    unseen_.erase(saved);
    return name;
  }

  /// Adds a waiting or running job to the list, and returns its entry. Returns null if the job does not match the
  /// filter, or is listed already.
  ListedJob* add_live(const std::string& whole_id, const Holder& holder, JobState state, Duration asked_at_uptime) {
    if (holder.kind == HolderKind::probe) return nullptr;
    const std::string id = whole_id.substr(0, recorded_id_length);
    const std::string user = local_user_name(holder.uid);
    const auto saved = take_saved(id, user);
    if (!is_wanted(id, user, printable(holder.name), state) || found_.contains({id, user})) return nullptr;
    ListedJob& job = found_[{id, user}];
    job = {.id = id,
           .name = holder.name,
           .user = user_name(holder.uid),
           .state = state,
           .submitted = boot_time_ + asked_at_uptime,
           .saved = saved};
    return &job;
  }

  void add_holder(const Lease& lease) {
    // A job's containers are parts of that job, and are not listed on their own.
    if (lease.standby || lease.is_replaced || (!lease.nesting.counted_in.empty() && !lease.is_run())) return;
    ListedJob* job = add_live(lease.id, lease.holder, JobState::running, lease.since - lease.waited);
    if (job == nullptr) return;
    job->slots = lease.held.slots;
    job->started = boot_time_ + lease.since;
    job->command = command_of(lease);
  }

  void add_waiter(const Waiter& waiter) {
    if (ListedJob* job = add_live(waiter.id, waiter.holder, JobState::waiting, waiter.since))
      job->command = command_of(waiter);
  }

  void add_ended() {
    const std::string ledger = read_ledger();
    std::size_t count = 0;
    Duration reached = Duration::max();
    for_each_entry_backwards(ledger, [&](const LedgerEntry& entry) {
      reached = entry.end;
      const auto state = state_in(entry);
      if (!state) return true;
      const auto saved = take_saved(entry.id, entry.user);
      if (entry.end < filter_.since || !is_wanted(entry.id, entry.user, entry.name, *state)) return true;
      has_earlier_ = count == filter_.most_ended;
      ++count;
      if (!has_earlier_) add_entry(entry, *state, saved);
      return !has_earlier_;
    });
    // A job that was submitted before the part of the ledger that has been read may have its end in the unread part.
    const bool has_all_of_earlier_boots = !has_earlier_ && reached >= boot_time_;
    for (const auto& [id, name] : unseen_) {
      if (name.time >= reached || has_all_of_earlier_boots)
        attempt("read a saved job", [&, &saved = name] { add_if_lost(saved); });
    }
  }

  void add_entry(const LedgerEntry& entry, JobState state, const std::optional<SavedName>& saved) {
    ListedJob& job = found_[{std::string(entry.id), std::string(entry.user)}];
    if (job.has_ended()) return;  // a later line of the ledger has already given the job's end
    const auto uid = parse_number<uid_t>(entry.user);
    job = {.id = std::string(entry.id),
           .name = std::string(entry.name),
           .user = uid ? user_name(*uid) : std::string(entry.user),
           .state = state,
           .exit_code = entry.exit_code,
           .slots = split(entry.slots, ','),
           .submitted = entry.end - entry.held - entry.waited,
           .ended = entry.end,
           .command = std::string(entry.name),
           .saved = saved ? saved : job.saved};
    // For a job that a reboot has cut off, the ledger knows only when the loss was found, and not when the job started.
    if (!job.slots.empty() && (entry.held > Duration(0) || state != JobState::lost))
      job.started = entry.end - entry.held;
  }

  /// Lists a saved job from an earlier boot as lost, if the ledger has no end for it. A power cut can lose the ledger's
  /// last lines, and a long ledger drops its first.
  void add_if_lost(const SavedName& name) {
    const SavedJob saved = load_job(name);
    if (!is_of_this_host(saved) || !is_another_boot(saved.boot) || (!saved.variables && name.retried_as.empty()))
      return;
    std::string title = basename(saved.command.at(0));
    for (const std::string_view option : saved.options) {
      if (constexpr std::string_view key = "--name="; option.starts_with(key)) title = option.substr(key.size());
    }
    if (boot_time_ < filter_.since || !is_wanted(name.id, own_names_[0], printable(title), JobState::lost)) return;
    found_[{name.id, own_names_[0]}] = {.id = name.id,
                                        .name = title,
                                        .user = user_name(host_uid()),
                                        .state = JobState::lost,
                                        .submitted = name.time,
                                        .command = join(mapped(saved.command, shell_word), " "),
                                        .directory = saved.directory,
                                        .saved = name};
  }

  void add_own_commands() {
    std::set<std::string, std::less<>> ids;
    for (const auto& [key, job] : found_) {
      if (contains(own_names_, key.second)) ids.insert(job.id);
    }
    std::map<std::string, LoggedCommand> commands;
    if (!ids.empty()) warn_on_error([&] { commands = logged_commands(std::move(ids)); });
    for (auto& [key, job] : found_) {
      if (job.saved) job.submitted = job.saved->time;
      const auto logged = commands.find(job.id);
      if (logged == commands.end() || !contains(own_names_, key.second)) continue;
      job.command = logged->second.command;
      job.directory = logged->second.directory;
      job.output = logged->second.output;
      if (!job.saved) job.submitted = logged->second.time;
    }
  }

  const JobFilter& filter_;
  const Strings own_names_;
  Strings users_;  ///< the names of the wanted user; empty for any user
  const Duration boot_time_ = unix_time() - uptime();
  std::map<std::string, SavedName, std::less<>> unseen_;
  std::map<std::pair<std::string, std::string>, ListedJob> found_;  ///< by id and user
  bool has_earlier_ = false;
};

}  // namespace

void require_job_id(const std::string& id) {
  if (id.size() < shortest_id || !is_hex(id))
    throw Error(quote(id) + " is not a job's id", "give one from gpuslot jobs", Exit::usage);
}

JobList list_jobs(const JobFilter& filter) {
  std::ranges::for_each(filter.ids, require_job_id);
  JobList list = JobSearch(filter).run();
  const bool is_narrowed = filter.failed || filter.lost || filter.name || filter.user || filter.since;
  if (is_narrowed) return list;
  for (const auto& id : filter.ids) {
    const auto has_it = [&](const ListedJob& job) { return job.id.starts_with(id.substr(0, job.id.size())); };
    if (std::ranges::none_of(list.jobs, has_it)) throw Error(fmt::format("there is no job {}. See: gpuslot jobs", id));
  }
  return list;
}

}  // namespace gpuslot
