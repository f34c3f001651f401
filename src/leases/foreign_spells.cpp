#include "leases/foreign_spells.hpp"

#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr int spells_format = 1;

}  // namespace

std::vector<ForeignSpell> read_foreign_spells() {
  const Json stored = load_if_stored(paths::foreign_use, spells_format);
  const auto read = [&] {
    return mapped(member(stored, "spells"), [](const Json& each) {
      return ForeignSpell{parse_foreign_process(each), each.at("first_seen_ms"), each.at("last_seen_ms")};
    });
  };
  return attempt("read the foreign use that goes on", read).value_or(std::vector<ForeignSpell>{});
}

void store_foreign_spells(const std::vector<ForeignSpell>& spells) {
  if (spells.empty()) {
    if (unlink(paths::foreign_use) < 0 && errno != ENOENT) fail_errno("remove", paths::foreign_use);
    return;
  }
  const auto spell_json = [](const ForeignSpell& spell) {
    Json json = foreign_process_json(spell.user);
    json["first_seen_ms"] = spell.first_seen;
    json["last_seen_ms"] = spell.last_seen;
    return json;
  };
  replace_file(paths::foreign_use, dump_json({{"format", spells_format}, {"spells", mapped(spells, spell_json)}}));
}

Event end_of(const ForeignSpell& spell, Duration end) {
  Event event = foreign_event(EventType::foreign_end, spell.user);
  event.held = end - spell.first_seen;
  return event;
}

}  // namespace gpuslot
