#include <gmock/gmock.h>

#include "cdi/spec.hpp"
#include "random_host.hpp"
#include "sys/json_fields.hpp"
#include "sys/yaml.hpp"

namespace gpuslot::testing {
namespace {

Strings problems_of(const Json& spec) {
  return validate_spec(spec, [](const std::string& path) { return path != "/absent"; }).problems;
}

TEST(Cdi, EverySpecThatWeMakeIsValidInBothFormats) {
  EXPECT_TRUE(holds([] {
    const Json spec = cdi_spec(random_inventory(), {"/hook", "/profile.sh"});
    RC_ASSERT(problems_of(spec).empty());
    // parse_yaml makes a string of every scalar, and JSON is YAML too.
    RC_ASSERT(dump_json(parse_yaml(dump_yaml(spec))) == dump_json(parse_yaml(dump_json(spec))));
  }));
}

TEST(Cdi, Problems) {
  const std::vector<std::array<std::string, 3>> cases{
      {"0.5.0", "{name: a, containerEdits: {additionalGids: [1]}}", "'additionalGids' needs a newer cdiVersion"},
      {"0.3.0", "{name: a, containerEdits: {mounts: [{hostPath: /a, containerPath: /a, type: bind}]}}", "'type' needs"},
      {"0.4.0", "{name: 0, containerEdits: {env: [A=1]}}", "a leading digit needs"},
      {"0.5.0", "{name: a/b, containerEdits: {env: [A=1]}}", "a name has only"},
      {"0.5.0", "{name: a, containerEdits: {env: []}}", "it has no edits"},
      {"0.5.0", "{name: a, containerEdits: {env: [A]}}", "not NAME=value"},
      {"0.5.0", "{name: a, containerEdits: {env: A=1}}", "'env' is not a list"},
      {"0.5.0", "{name: a, containerEdits: {deviceNodes: [{path: /absent}]}}", "'/absent' does not exist"},
      {"0.5.0", "{name: a, containerEdits: {hooks: [{hookName: precreate, path: /a}]}}", "hookName is unknown"},
      {"0.5.0", "", "it has no devices"},
  };
  for (const auto& [version, device, problem] : cases) {
    const Json spec = parse_yaml(join({"{kind: ab/cd, cdiVersion: ", version, ", devices: [", device, "]}"}, ""));
    EXPECT_THAT(problems_of(spec), ::testing::ElementsAre(::testing::HasSubstr(problem)));
  }
  EXPECT_THAT(error_of([] { parse_yaml("&a [*a]"); }), ::testing::HasSubstr("too deeply nested"));
}

TEST(Cdi, SixtyThreePartitionsStaySmall) {
  const Inventory inventory = inventory_of(cards(8, [](Card& card, unsigned index) {
    card.partitions = index == 7 ? 7 : 8;
    card.unique_id = index + 1;
  }));
  EXPECT_LT(installed_spec(inventory, {"/usr/libexec/gpuslot/gpuslot-hook", ""}).size(), 45000);
}

}  // namespace
}  // namespace gpuslot::testing
