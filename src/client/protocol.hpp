// What the hooks and the commands say to the service, and what it answers: one packet of JSON for each message.
// A process goes with a request as a pidfd. No request names a path.
#pragma once

#include <variant>

#include "policy/actions.hpp"
#include "sys/file.hpp"
#include "sys/json.hpp"

namespace gpuslot {

constexpr std::size_t largest_request = std::size_t{64} << 10;
constexpr std::size_t largest_reply = mebibyte;
/// For a job's name and its program.
constexpr std::size_t longest_name = 256;

/// For `cancel` and `drain`.
inline void require_short_reason(const std::string& reason) {
  if (reason.size() > longest_name)
    throw Error(fmt::format("the reason is longer than the limit of {} bytes", longest_name), "shorten it",
                Exit::usage);
}

/// What is to be found out about a holder's GPUs.
enum class Examination {
  look,     ///< the quick checks and the kernel's log
  after,    ///< those and the probe, after work that has failed
  before,   ///< the same, before it
  routine,  ///< as `after`, for work that has passed
};

/// Whether a holder is to be fenced.
enum class FenceWish {
  usual,   ///< a job as the configuration says, and a container if it can be
  insist,  ///< it is refused otherwise
  none,
  by_scheduler,  ///< its scheduler hides every other GPU already
};

namespace request {

/// Asks for GPUs. It comes with the holder's process, but for `run`, whose command has none yet.
/// Answered by Queued and News, and then by Offer or Failure. A client that has lost its connection sends it again.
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
  bool may_join = false;                ///< a job around it
  std::string named_job;                ///< by a container's annotation
  std::string inherited_job;            ///< by GPUSLOT_JOB
  bool job_may_have_ended = false;      ///< that id is inherited, and not typed
  std::optional<ProcessId> supervisor;  ///< see Processes::supervisor
  std::optional<Selectors> selectors;
  std::optional<int> fault_code;
  bool may_requeue = false;
  std::string follows;  ///< the id of the lease after whose failure it asks again
  bool is_detached = false;
  bool only_watches = false;
  bool wants_news = false;
  bool gives_back = false;  ///< the lease that it has just got has a faulty GPU; it keeps its place
  std::uint64_t vram = 0;
  std::vector<Predecessor> after;
  bool goes_first = false;
};

/// Takes up an offer. For `run` it comes with the command's process. Answered by Taken or Failure; or if the offer no
/// longer holds, by a later Offer.
struct Take {
  unsigned offer = 0;
  FenceWish fence = FenceWish::usual;
  std::vector<Node> kept_nodes;  ///< of excluded GPUs, which a container was given by hand
  bool is_testbed = false;
};
/// The offer cannot be taken up just now.
struct PutOff {
  std::string why;
};
/// Answers a Ping.
struct Present {};

/// The holder starts. It has no answer.
struct Begin {
  std::string id;
  Strings notes;
};
/// The request ends here, and the log is to say why. Answered by Done or Ended.
struct GiveUp {
  Ask asked;
  std::string why;
  Exit code = Exit::failed;
  int signal = 0;  ///< that has ended its wait
};
/// `run` has connected again, and wants its warnings. It has no answer.
struct Attach {
  std::string id;
};
/// The command of `run` has ended, or a lease is given back. Answered by Ended.
struct Finish {
  std::string id;
  std::optional<int> exit_code;
  bool has_leftovers = false;  ///< for a probe: it is stuck, and keeps the lease for as long as it lives
  bool was_cut_off = false;    ///< see Core::finish
};
/// For poststop. Answered by Done or Ended.
struct AwaitContainer {
  std::string container;
  std::string starting_lease;
};

/// Which jobs have the process that it comes with as their main one? Answered by Found.
struct FindJobs {};
/// Answered by Findings.
struct Examine {
  std::string id;
  bool is_before = false;
  bool has_failed = false;
};
/// Probes a slot that nobody holds. Answered by Findings.
struct CheckSlot {
  std::string slot;
};
/// For root: a lease with no wait for the probe that it comes with, inside another lease or on GPUs that nobody holds.
/// Answered by Done.
struct Hold {
  std::string id;
  std::string name;
  std::vector<GpuId> gpus;
  std::string inside;
};

/// Ends holders and waiters. Answered by Done, once that has begun.
struct Cancel {
  Strings ids;
  std::string reason;
};
/// Changes the place or the time limit of a waiter or a holder. Answered by Done, with what has changed.
struct Change {
  std::string id;
  bool goes_first = false;
  std::optional<Duration> time_limit;
  bool adds_time = false;  ///< to its present limit
};
/// Ends the process that it comes with, if that uses a GPU with no lease. Answered by Done, with no text if it does
/// not.
struct CancelForeign {};
/// Moves the process that asks out of the cgroups of its user's jobs, to where those were started. Answered by Done.
struct StepOut {
  bool is_in_schedulers_job = false;  ///< it then stays in a job inside which the scheduler itself runs
};
/// For root: leftovers that do not use these GPUs give them up. Answered by Done, once that has begun.
struct Reclaim {
  std::vector<GpuId> gpus;
};
/// Answered by Done, once the service has dealt with all that came before.
struct Sync {
  bool looks_for_foreign_use = false;
  bool wants_setup = false;  ///< the host has changed in a way that `setup` may mend; it runs at most once a second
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
  bool is_final = false;  ///< there is nothing to take: the process has this lease already, or only watches
  Lease lease;
  Selection gpus;
  FileVersion inventory;  ///< in which `gpus` are positions
  std::vector<GpuChange> changes;
};
struct Taken {
  Isolation isolation = Isolation::none;
  std::string cgroup;
  Strings notes;     ///< for the log
  Strings warnings;  ///< for the holder
};
/// The waiter is passed over until it answers.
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
/// Each throws an Error on anything malformed.
Request parse_request(std::string_view text);
Reply parse_reply(std::string_view text);

/// The name of its type, for messages.
const char* name_of(const Request& request);

void to_json(Json& json, const Ruling& value);
void from_json(const Json& json, Ruling& value);

}  // namespace gpuslot
