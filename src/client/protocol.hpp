// The requests that the hooks and the commands send to the service, and its replies. Each message is one packet of
// JSON. A request that is about a process passes a pidfd with its packet. No request names a path.
#pragma once

#include <variant>

#include "policy/actions.hpp"
#include "sys/file.hpp"
#include "sys/json.hpp"

namespace gpuslot {

constexpr std::size_t largest_request = std::size_t{64} << 10;
constexpr std::size_t largest_reply = mebibyte;
/// The limit in bytes on a job's name and on the name of its program.
constexpr std::size_t longest_name = 256;

/// Throws if the reason given to `cancel` or `drain` is too long.
inline void require_short_reason(const std::string& reason) {
  if (reason.size() > longest_name)
    throw Error(fmt::format("the reason is longer than the limit of {} bytes", longest_name), "shorten it",
                Exit::usage);
}

/// How thoroughly a holder's GPUs are examined, and on what occasion.
enum class Examination {
  look,     ///< the quick checks and the kernel's log
  after,    ///< `look` and the probe, after work that has failed
  before,   ///< `look` and the probe, before the work starts
  routine,  ///< `look` and the probe, after work that has passed
};

/// Whether a holder is to be fenced.
enum class FenceWish {
  usual,   ///< fence a job if the configuration says so, and a container if possible
  insist,  ///< refuse the holder if it cannot be fenced
  none,
  by_scheduler,  ///< the holder's scheduler already hides every other GPU
};

namespace request {

/// Asks for GPUs. The packet carries the holder's process, except from `run`, whose command may not exist yet. Answered
/// by Queued and News, and then by Offer or Failure. A client that has lost its connection sends the Ask again.
struct Ask {
  std::string id;
  HolderKind kind = HolderKind::job;
  bool is_run = false;
  std::string name;
  std::string container;
  std::string program;
  unsigned words = 0;  ///< see Holder::words
  Strings requests;
  std::uint64_t min_vram = 0;
  std::optional<Allocation> allocation;
  std::vector<GpuId> in_use;
  bool even_offline = false;
  std::optional<Duration> wait;
  std::optional<Duration> time_limit;
  std::optional<Duration> idle_limit;
  bool exclusive = false;
  bool standby = false;
  bool may_join = false;                ///< the request may share the GPUs of an enclosing job
  std::string named_job;                ///< the job that a container's annotation names
  std::string inherited_job;            ///< the job that GPUSLOT_JOB names
  bool job_may_have_ended = false;      ///< `inherited_job` came from a job, and was not typed by the user
  std::optional<ProcessId> supervisor;  ///< see Processes::supervisor
  std::optional<Selectors> selectors;
  std::optional<int> fault_code;
  bool may_requeue = false;
  std::string follows;  ///< for a requeued job, the id of the lease that failed
  bool is_detached = false;
  bool only_watches = false;
  bool wants_news = false;
  /// The lease that the client has just got has a faulty GPU. The client gives it back, and keeps its place in the
  /// queue.
  bool gives_back = false;
  std::uint64_t vram = 0;
  std::vector<Predecessor> after;
  bool goes_first = false;
};

/// Takes up an offer. From `run`, the packet carries the command's process. Answered by Taken or Failure, or by a later
/// Offer if this offer no longer holds.
struct Take {
  unsigned offer = 0;
  FenceWish fence = FenceWish::usual;
  std::vector<Node> kept_nodes;  ///< the nodes of excluded GPUs that a container was given by hand
  bool is_testbed = false;
};
/// Says that the client cannot take up the offer just now.
struct PutOff {
  std::string why;
};
/// Answers a Ping.
struct Present {};

/// Says that the holder is starting. The service sends no answer.
struct Begin {
  std::string id;
  Strings notes;
};
/// Abandons a request, and has the service log why. Answered by Done or Ended, but not at all if `signal` is set.
struct GiveUp {
  Ask asked;
  std::string why;
  Exit code = Exit::failed;
  int signal = 0;  ///< the signal that ended the client's wait, or 0
};
/// Says that `run` has connected again, and wants the warnings about its lease. The service sends no answer.
struct Attach {
  std::string id;
};
/// Says that the command of `run` has ended, or gives a lease back. Answered by Ended.
struct Finish {
  std::string id;
  std::optional<int> exit_code;
  /// For a probe, this means that the probe is stuck, and keeps the lease for as long as it lives.
  bool has_leftovers = false;
  bool was_cut_off = false;  ///< see Core::finish
};
/// Waits for the end of a container's lease. The poststop hook sends it. Answered by Done or Ended.
struct AwaitContainer {
  std::string container;
  std::string starting_lease;
};

/// Finds the jobs whose main process is the process that the packet carries. Answered by Found.
struct FindJobs {};
/// Examines the GPUs of a lease that is still held. Answered by Findings.
struct Examine {
  std::string id;
  bool is_before = false;
  bool has_failed = false;
};
/// Probes a slot that nobody holds. Answered by Findings.
struct CheckSlot {
  std::string slot;
};
/// Takes a lease, without waiting, for the probe whose process the packet carries. The lease is inside another lease,
/// or on GPUs that nobody holds. Only root may send it. Answered by Done.
struct Hold {
  std::string id;
  std::string name;
  std::vector<GpuId> gpus;
  std::string inside;
};

/// Ends holders and waiters. Answered by Done, once the service has begun to end them.
struct Cancel {
  Strings ids;
  std::string reason;
};
/// Changes the place or the time limit of a waiter or a holder. Answered by Done, with what has changed.
struct Change {
  std::string id;
  bool goes_first = false;
  std::optional<Duration> time_limit;
  bool adds_time = false;  ///< `time_limit` is added to the present limit
};
/// Ends the process that the packet carries, if that process uses a GPU with no lease. Answered by Done, whose text is
/// empty if the process uses no GPU in that way.
struct CancelForeign {};
/// Moves the client out of the cgroups of its user's jobs, to where those jobs were started. Answered by Done.
struct StepOut {
  /// If set, the client stays in any job inside which the scheduler itself runs.
  bool is_in_schedulers_job = false;
};
/// Makes leftover processes give up these GPUs, if they keep a lease on them without using them. Only root may send it.
/// Answered by Done, once the service has begun on that.
struct Reclaim {
  std::vector<GpuId> gpus;
};
/// Waits for the service to catch up. Answered by Done, once the service has dealt with all earlier events.
struct Sync {
  bool looks_for_foreign_use = false;
  /// The host has changed in a way that `setup` may mend. The service runs `setup` at most once a second.
  bool wants_setup = false;
};

}  // namespace request

using Request =
    std::variant<request::Ask, request::Take, request::PutOff, request::Present, request::Begin, request::GiveUp,
                 request::Attach, request::Finish, request::AwaitContainer, request::FindJobs, request::Examine,
                 request::CheckSlot, request::Hold, request::Cancel, request::CancelForeign, request::Sync,
                 request::StepOut, request::Reclaim, request::Change>;

namespace reply {

struct Queued {};
struct News {
  std::string text;
};
/// What has changed about a GPU since `setup`, as in Condition.
struct GpuChange {
  std::size_t gpu = 0;
  bool left_its_driver = false;
  std::optional<unsigned> host_index;
};
struct Offer {
  unsigned number = 0;
  /// The client sends no Take, because its process has this lease already or it only watches.
  bool is_final = false;
  Lease lease;
  Selection gpus;
  FileVersion inventory;  ///< the version of the inventory that `gpus` indexes
  std::vector<GpuChange> changes;
};
struct Taken {
  Isolation isolation = Isolation::none;
  std::string cgroup;
  Strings notes;     ///< for the log
  Strings warnings;  ///< for the holder
};
/// Asks a waiter to answer with Present. The waiter is passed over until it does.
struct Ping {};
struct Cancelled {
  std::string why;  ///< "by ann: the fan", "as job 3f2a91c0 was lost"
};
struct Failure {
  std::string cause;
  std::string fix;
  Exit code = Exit::failed;
  bool is_logged = false;
};
struct Warning {
  std::string text;
};
struct Ended {
  Aftermath aftermath;
};
struct Found {
  Leases leases;
};
struct Findings {
  std::string verdict;  ///< as verdict_text writes it
};
struct Done {
  std::string text;
};

}  // namespace reply

using Reply = std::variant<reply::Queued, reply::News, reply::Offer, reply::Taken, reply::Ping, reply::Cancelled,
                           reply::Failure, reply::Warning, reply::Ended, reply::Found, reply::Findings, reply::Done>;

std::string request_text(const Request& request);
std::string reply_text(const Reply& reply);
/// Both parsers throw an Error if the text is malformed.
Request parse_request(std::string_view text);
Reply parse_reply(std::string_view text);

/// Returns the name of the request's type, for use in messages.
const char* name_of(const Request& request);

void to_json(Json& json, const Ruling& value);
void from_json(const Json& json, Ruling& value);

}  // namespace gpuslot
