#include "leases/event.hpp"

#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

EventType parse_event_type(const std::string& name) {
  if (!contains(event_names, name)) throw Error(quote(name) + " is no type of event");
  return named(event_names, name, EventType{});
}

}  // namespace

Event gpu_event(EventType type, const Inventory& inventory, const Selection& gpus, const std::string& message) {
  return {.type = type,
          .message = message,
          .slots = mapped(inventory.slots_of(gpus), [](const Slot* slot) { return slot->name; }),
          .gpus = mapped(gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].id.str(); })};
}

Event holder_event(EventType type, const std::string& id, const Holder& holder, const Strings& requests) {
  return {.type = type,
          .holder = holder.describe(id),
          .user = local_user_name(holder.uid),
          .container = holder.container,
          .requests = requests,
          .id = id,
          .name = holder.name};
}

Event request_event(EventType type, const LeaseRequest& request, const std::string& message) {
  Event event = holder_event(type, request.id, request.holder, request.needs.requests);
  event.message = message;
  return event;
}

Event lease_event(EventType type, const Lease& lease) {
  Event event = holder_event(type, lease.id, lease.holder, lease.needs.requests);
  event.job = lease.job();
  event.slots = lease.held.slots;
  event.gpus = mapped(lease.held.gpus, std::mem_fn(&GpuId::str));
  event.nested = !lease.nesting.root.empty();
  return event;
}

std::string brief_message(const Event& event) {
  constexpr std::size_t longest = 300;
  const Strings lines = split(event.message, '\n');
  if (lines.size() <= 1) return event.message;
  // The lines after the first are a probe's output.
  return lines.front() + shortened(" / " + join({lines.begin() + 1, lines.end()}, " / "), longest);
}

std::string event_text(const Event& event, bool in_local_time) {
  const std::string text = fmt::format(
      "{} {:9}", in_local_time ? format_local_time(event.time) : format_time(event.time), event_name(event.type));
  Strings parts;
  if (!event.slots.empty()) parts.push_back(fmt::format("{} ({})", join(event.slots, ","), join(event.gpus, ",")));
  if (event.slots.empty() && !event.requests.empty()) parts.push_back(join(event.requests, ","));
  if (!event.holder.empty())
    parts.push_back(event.pid != 0 ? "held by " + event.holder : fmt::format("{} of {}", event.holder, event.user));
  const std::string id = event.id.substr(0, short_id_length);
  if (!id.empty() && !event.holder.starts_with("job " + id)) parts.push_back("id " + id);
  if (event.waited > Duration(0)) parts.push_back("waited " + format_duration(*event.waited));
  if (event.held) parts.push_back("held " + format_duration(*event.held));
  if (event.exit_code) parts.push_back(fmt::format("exit code {}", *event.exit_code));
  return fmt::format("{} {}{}", text, join(parts, ", "), event.message.empty() ? "" : ": " + brief_message(event));
}

Json event_json(const Event& event) {
  Json json{
      {"time", format_time(event.time)}, {"unix_time", in_seconds(event.time)}, {"event", event_name(event.type)}};
  const auto add = [&](const char* key, const auto& value) {
    if (!value.empty()) json[key] = value;
  };
  add("slots", event.slots);
  add("gpus", event.gpus);
  add("requests", event.requests);
  add("holder", event.holder);
  add("user", event.user);
  add("container", event.container);
  add("job", event.job);
  add("id", event.id);
  add("name", event.name);
  if (event.pid != 0) {
    if (!event.slots.empty()) json["slot"] = event.slots.front();
    json["pid"] = event.pid;
    json["command"] = event.command;
  }
  if (event.exit_code) json["exit_code"] = *event.exit_code;
  if (event.waited) json["waited_seconds"] = in_seconds(*event.waited);
  if (event.held) json["held_seconds"] = in_seconds(*event.held);
  if (event.observed) json["observed_seconds"] = in_seconds(*event.observed);
  if (event.idle) json["idle_seconds"] = in_seconds(*event.idle);
  if (event.nested) json["nested"] = true;
  if (event.repeated) json["repeated"] = true;
  if (event.requeued) json["requeued"] = true;
  if (event.code != 0) json["code"] = event.code;
  constexpr std::size_t longest_message = 8192;
  add("message", event.message.substr(0, longest_message));
  return json;
}

Event parse_event(const Json& json) {
  const auto duration = [&](const char* key) -> std::optional<Duration> {
    if (!json.contains(key)) return std::nullopt;
    return from_seconds(std::clamp(json.at(key).get<double>(), 0.0, 1e12));
  };
  return {.type = parse_event_type(json.at("event")),
          .message = text_member(json, "message"),
          .holder = text_member(json, "holder"),
          .user = text_member(json, "user"),
          .container = text_member(json, "container"),
          .job = text_member(json, "job"),
          .requests = json.value("requests", Strings{}),
          .slots = json.value("slots", Strings{}),
          .gpus = json.value("gpus", Strings{}),
          .waited = duration("waited_seconds"),
          .held = duration("held_seconds"),
          .nested = json.value("nested", false),
          .code = json.value("code", 0),
          .time = duration("unix_time").value_or(Duration(0)),
          .lease_file = text_member(json, "lease_file"),

          .id = text_member(json, "id"),
          .name = text_member(json, "name"),
          .exit_code = json.contains("exit_code") ? std::optional(json["exit_code"].get<int>()) : std::nullopt,
          .pid = json.value("pid", 0),
          .command = text_member(json, "command"),
          .observed = duration("observed_seconds"),
          .idle = duration("idle_seconds"),
          .repeated = json.value("repeated", false),
          .requeued = json.value("requeued", false)};
}

}  // namespace gpuslot
