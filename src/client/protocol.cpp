#include "client/protocol.hpp"

#include "leases/file_format.hpp"
#include "sys/json_fields.hpp"

/// Defines the JSON conversions of a message that has no fields.
#define GPUSLOT_EMPTY_JSON(Type)                                                    \
  inline void to_json(Json& json, const Type& /*value*/) { json = Json::object(); } \
  inline void from_json(const Json& /*json*/, Type& /*value*/) {} /* NOLINT(bugprone-macro-parentheses) */

namespace gpuslot {

GPUSLOT_SPARSE_JSON(, Ruling, lines, blames_host, had_trespasser, owed, cause, memory_used)
GPUSLOT_SPARSE_JSON(inline, Aftermath, ruling, termination, leftovers, leftover_count, unused_for, is_requeued)
GPUSLOT_JSON_FIELDS(FileVersion, inode, size, changed_ns)

namespace request {
GPUSLOT_SPARSE_JSON(inline, Ask, id, kind, is_run, name, container, program, words, requests, min_vram, allocation,
                    in_use, even_offline, wait, time_limit, idle_limit, exclusive, standby, may_join, named_job,
                    inherited_job, is_detached, only_watches, wants_news, gives_back, job_may_have_ended, supervisor,
                    selectors, fault_code, may_requeue, follows, vram, after, goes_first)
GPUSLOT_SPARSE_JSON(inline, Take, offer, fence, kept_nodes, is_testbed)
GPUSLOT_SPARSE_JSON(inline, PutOff, why)
GPUSLOT_EMPTY_JSON(Present)
GPUSLOT_SPARSE_JSON(inline, Begin, id, notes)
GPUSLOT_SPARSE_JSON(inline, GiveUp, asked, why, code, signal)
GPUSLOT_SPARSE_JSON(inline, Attach, id)
GPUSLOT_SPARSE_JSON(inline, Finish, id, exit_code, has_leftovers, was_cut_off)
GPUSLOT_SPARSE_JSON(inline, AwaitContainer, container, starting_lease)
GPUSLOT_EMPTY_JSON(FindJobs)
GPUSLOT_SPARSE_JSON(inline, Examine, id, is_before, has_failed)
GPUSLOT_SPARSE_JSON(inline, CheckSlot, slot)
GPUSLOT_SPARSE_JSON(inline, Hold, id, name, gpus, inside)
GPUSLOT_SPARSE_JSON(inline, Cancel, ids, reason)
GPUSLOT_SPARSE_JSON(inline, Change, id, goes_first, time_limit, adds_time)
GPUSLOT_EMPTY_JSON(CancelForeign)
GPUSLOT_SPARSE_JSON(inline, Sync, looks_for_foreign_use, wants_setup)
GPUSLOT_SPARSE_JSON(inline, StepOut, is_in_schedulers_job)
GPUSLOT_SPARSE_JSON(inline, Reclaim, gpus)
}  // namespace request

namespace reply {
GPUSLOT_EMPTY_JSON(Queued)
GPUSLOT_SPARSE_JSON(inline, News, text)
GPUSLOT_SPARSE_JSON(inline, GpuChange, gpu, left_its_driver, host_index)
GPUSLOT_SPARSE_JSON(inline, Offer, number, is_final, lease, gpus, inventory, changes)
GPUSLOT_SPARSE_JSON(inline, Taken, isolation, cgroup, notes, warnings)
GPUSLOT_EMPTY_JSON(Ping)
GPUSLOT_SPARSE_JSON(inline, Cancelled, why)
GPUSLOT_SPARSE_JSON(inline, Failure, cause, fix, code, is_logged)
GPUSLOT_SPARSE_JSON(inline, Warning, text)
GPUSLOT_SPARSE_JSON(inline, Ended, aftermath)
GPUSLOT_SPARSE_JSON(inline, Found, leases)
GPUSLOT_SPARSE_JSON(inline, Findings, verdict)
GPUSLOT_SPARSE_JSON(inline, Done, text)
}  // namespace reply

namespace {

constexpr std::size_t most_values_in_a_request = 4096;

/// The names of the message types, in the order of the variants Request and Reply. A job may outlast an upgrade, so a
/// name must never change its meaning.
constexpr std::array request_names{"ask",     "take",       "put-off", "present",         "begin",
                                   "give-up", "attach",     "finish",  "await-container", "find-jobs",
                                   "examine", "check-slot", "hold",    "cancel",          "cancel-foreign",
                                   "sync",    "step-out",   "reclaim", "change"};
constexpr std::array reply_names{"queued",  "news",    "offer", "taken", "ping",     "cancelled",
                                 "failure", "warning", "ended", "found", "findings", "done"};
static_assert(request_names.size() == std::variant_size_v<Request> && reply_names.size() == std::variant_size_v<Reply>);

template <typename Message, typename Names>
std::string message_text(const Message& message, const Names& names) {
  Json json = std::visit([](const auto& each) { return Json(each); }, message);
  json["type"] = names[message.index()];
  return dump_json(json);
}

template <typename Message, std::size_t index = 0, typename Names>
Message read_message(const Json& json, const std::string& type, const Names& names) {
  if constexpr (index == std::variant_size_v<Message>) {
    throw Error(quote(type.substr(0, 64)) + " is no message that this gpuslot knows",
                "after an upgrade, restart the service", Exit::usage);
  } else {
    if (type == names[index]) return json.get<std::variant_alternative_t<index, Message>>();
    return read_message<Message, index + 1>(json, type, names);
  }
}

template <typename Message, typename Names>
Message parse_message(std::string_view text, const Names& names, std::size_t most_values) {
  const Json json = parse_json(text, "the message", most_values);
  try {
    return read_message<Message>(json, text_member(json, "type"), names);
  } catch (const Json::exception& error) {
    throw Error(fmt::format("the message is malformed: {:.200}", error.what()), Exit::usage);
  }
}

}  // namespace

std::string request_text(const Request& request) { return message_text(request, request_names); }

std::string reply_text(const Reply& reply) { return message_text(reply, reply_names); }

Request parse_request(std::string_view text) {
  return parse_message<Request>(text, request_names, most_values_in_a_request);
}

Reply parse_reply(std::string_view text) { return parse_message<Reply>(text, reply_names, SIZE_MAX); }

const char* name_of(const Request& request) { return request_names.at(request.index()); }

}  // namespace gpuslot
