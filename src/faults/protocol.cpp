#include <sys/socket.h>

#include "faults/examination.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/local_socket.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr std::array examination_names{"look",    "after", "before", "idle",     "busy", "end",
                                       "routine", "news",  "clean",  "trespass", "work"};

}  // namespace

std::string HealthRequest::str() const {
  return fmt::format("health 1 {} {}", examination_names.at(static_cast<std::size_t>(examination)), subject);
}

HealthRequest HealthRequest::parse(std::string_view text) {
  const Strings words = split(text, ' ');
  if (words.size() != 4 || words[0] != "health" || words[1] != "1" || !contains(examination_names, words[2]) ||
      text.size() > largest_health_request || words[3].empty() || !is_made_of(words[3], "_-.:")) {
    throw Error("the request is malformed", Exit::usage);
  }
  return {named(examination_names, words[2], Examination::look), words[3]};
}

GPUSLOT_JSON_FIELDS(Verdict, faults, messages, notes, busy, working)

std::string verdict_text(const Verdict& verdict) {
  Json json = Verdict{mapped(verdict.faults, printable), mapped(verdict.messages, printable),
                      mapped(verdict.notes, printable), verdict.busy, verdict.working};
  // Apart, since the service of an earlier release may still be running, and sends no such field.
  if (!verdict.trespassers.empty()) json["trespassers"] = mapped(verdict.trespassers, foreign_process_json);
  if (verdict.work) json["work"] = *verdict.work;
  return dump_json(json);
}

std::string refusal_text(const std::exception& error) {
  return dump_json({{"refused", printable(error.what())}, {"code", exit_code_of(error)}});
}

Verdict parse_verdict(std::string_view text) {
  const Json json = attempt([&] { return parse_json(text, ""); }).value_or(Json());
  if (member(json, "code").is_number_unsigned()) throw Error(text_member(json, "refused"), json["code"].get<Exit>());
  const auto read = [&] {
    auto verdict = json.get<Verdict>();
    verdict.trespassers = mapped(member(json, "trespassers"), parse_foreign_process);
    member(json, "work").get_to(verdict.work);
    return verdict;
  };
  if (auto verdict = attempt(read)) return *verdict;
  throw Error("the health service did not answer. See: journalctl -u gpuslot-health");
}

std::optional<Verdict> ask_health_service(const HealthRequest& request, Duration timeout) {
  const Fd service = connect_to(paths::health_socket, SOCK_STREAM, timeout);
  if (!service) return std::nullopt;
  check(send_text(service, request.str()), "write to the health service");
  shutdown(service.get(), SHUT_WR);
  return parse_verdict(read_all(service.get(), "the health service's answer", mebibyte));
}

}  // namespace gpuslot
