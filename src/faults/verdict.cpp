#include "faults/verdict.hpp"

#include "faults/slot_probe.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(Verdict, faults, messages, notes, working)

Strings Verdict::trespass_lines() const {
  constexpr std::size_t most_named = 8;
  Strings all = mapped(trespassers, [](const ForeignProcess& each) {
    return fmt::format("{} has trespassed on {} during this lease", each.describe(), join(each.slots, ", "));
  });
  if (all.size() <= most_named) return all;
  all.resize(most_named);
  all.push_back(fmt::format("so have {} more. See: gpuslot log --event trespass", trespassers.size() - most_named));
  return all;
}

Strings Verdict::lines() const {
  Strings all = faults;
  std::ranges::move(trespass_lines(), std::back_inserter(all));
  for (const auto& message : messages) all.push_back("kernel: " + message);
  all.insert(all.end(), notes.begin(), notes.end());
  return all;
}

std::string verdict_text(const Verdict& verdict) {
  Json json = Verdict{mapped(verdict.faults, printable), mapped(verdict.messages, printable),
                      mapped(verdict.notes, printable), verdict.working};
  json["trespassers"] = mapped(verdict.trespassers, foreign_process_json);
  return dump_json(json);
}

Verdict parse_verdict(std::string_view text) {
  const Json json = parse_json(text, "the verdict");
  try {
    Verdict verdict = json;
    verdict.trespassers = mapped(member(json, "trespassers"), parse_foreign_process);
    return verdict;
  } catch (const Json::exception& error) {
    throw Error(fmt::format("the verdict is malformed: {}", error.what()));
  }
}

Verdict ask_for_verdict(Connection& service, const Inventory& inventory, const Lease& lease, bool is_before,
                        bool failed) {
  try {
    const Reply reply = service.call(request::Examine{lease.id, is_before, failed}, {},
                                     2 * time_for_verdict(inventory, lease.held.gpus.size()));
    const auto* findings = std::get_if<reply::Findings>(&reply);
    // There are no findings if the lease has ended meanwhile.
    return findings != nullptr ? parse_verdict(findings->verdict) : Verdict{};
  } catch (const Error& error) {
    // A timeout is no error, since the lease still gets a verdict at its end.
    if (error.code() != Exit::timed_out) throw;
    return {.notes = {fmt::format("not probed: {}", error.what())}};
  }
}

}  // namespace gpuslot
