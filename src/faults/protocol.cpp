#include "faults/protocol.hpp"

#include <sys/socket.h>

#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/local_socket.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr std::array examination_names{"look", "after", "before", "idle", "busy", "end"};
constexpr std::array<std::pair<char, Strings Verdict::*>, 3> verdict_parts{
    {{'F', &Verdict::faults}, {'K', &Verdict::messages}, {'N', &Verdict::notes}}};

}  // namespace

std::string HealthRequest::str() const {
  return fmt::format("health 1 {} {}", examination_names.at(static_cast<std::size_t>(examination)), subject);
}

HealthRequest HealthRequest::parse(std::string_view text) {
  const Strings words = split(text, ' ');
  if (words.size() != 4 || words[0] != "health" || words[1] != "1" || !contains(examination_names, words[2]) ||
      words[3].empty() || !is_made_of(words[3], "_-.:")) {
    throw Error("the request is malformed", Exit::usage);
  }
  return {named(examination_names, words[2], Examination::look), words[3]};
}

std::string verdict_text(const Verdict& verdict) {
  std::string text;
  for (const auto& [letter, part] : verdict_parts) {
    for (const auto& line : verdict.*part) text += fmt::format("{}{}\n", letter, printable(line));
  }
  return text + (verdict.busy ? "B\n." : ".");
}

std::string refusal_text(const std::exception& error) {
  return fmt::format("E{} {}\n.", static_cast<int>(exit_code_of(error)), printable(error.what()));
}

Verdict parse_verdict(std::string_view text) {
  const Strings lines = split(text, '\n');
  if (lines.empty() || lines.back() != ".")
    throw Error("the health service did not answer. See: journalctl -u gpuslot-health");
  Verdict verdict{.busy = contains(lines, "B")};
  for (const auto& line : lines) {
    if (const std::size_t space = line.find(' '); line.starts_with('E')) {
      throw Error(line.substr(space + 1), static_cast<Exit>(parse_number<int>(line.substr(1, space - 1)).value_or(1)));
    }
    for (const auto& [letter, part] : verdict_parts) {
      if (line.starts_with(letter)) (verdict.*part).push_back(line.substr(1));
    }
  }
  return verdict;
}

std::optional<Verdict> ask_health_service(const HealthRequest& request, Duration timeout) {
  const Fd service = connect_to(paths::health_socket, SOCK_STREAM, timeout);
  if (!service) return std::nullopt;
  check(send_text(service, request.str()), "write to the health service");
  shutdown(service.get(), SHUT_WR);
  return parse_verdict(read_all(service.get(), "the health service's answer", mebibyte));
}

}  // namespace gpuslot
