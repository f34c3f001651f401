#include <gmock/gmock.h>

#include "hosts.hpp"
#include "inventory/store.hpp"

namespace gpuslot::testing {
namespace {

const std::vector<Card> two{{"0000:09:00.0"}, {"0000:0c:00.0", 129, 0xab}, {"0000:c1:00.0", 130}};

std::string compiled(const std::string& config) { return inventory_text(inventory_of(two, config)); }

TEST(Config, EveryKey) {
  const Inventory inventory = parse_inventory(compiled(R"(
kind: example.org/rocm
isolation: cooperative
wait: 5m
counted: [any-2]
precreate: no
exclude: ["0000:c1:00.0"]
slots:
  left:  {gpus: ["09:00.0"], cpus: 0-7, memory: 32G}
  right: {gpus: ["0c:00.0"], shares: 2, env: {HSA_OVERRIDE_GFX_VERSION: 10.3.0, A: null}}
defaults: {memory: 1G, env: {A: 1.10}}
health: {probe: [rocminfo, -v], timeout: 9s, give_way: 2s, foreign: off, foreign_memory: 64M}
)"));
  const Settings& settings = inventory.settings;
  EXPECT_EQ(settings.kind, "example.org/rocm");
  EXPECT_EQ(settings.isolation, Isolation::cooperative);
  EXPECT_EQ(settings.wait, Duration(300000));
  EXPECT_EQ(settings.counted, Strings{"any-2"});
  EXPECT_FALSE(settings.precreate || settings.health.foreign);
  EXPECT_EQ(settings.health.probe, (Strings{"rocminfo", "-v"}));
  EXPECT_EQ(settings.health.timeout - settings.health.give_way, Duration(7000));
  EXPECT_EQ(settings.health.foreign_memory, 64 << 20);
  const Slot& left = inventory.slots.at(0);
  const Slot& right = inventory.slots.at(1);
  EXPECT_EQ(format_cpus(left.limits.cpus), "0-7");
  EXPECT_EQ(left.limits.memory, 32 * right.limits.memory);
  EXPECT_EQ(left.env, (Environment{{"A", "1.10"}}));
  EXPECT_EQ(right.env, (Environment{{"A", std::nullopt}, {"HSA_OVERRIDE_GFX_VERSION", "10.3.0"}}));
  EXPECT_EQ(right.shares, 2);
}

TEST(Config, TheSameAsPeopleTypeAndSaveIt) {
  const std::string clean =
      "wait: 120s\nslots:\n  a:\n    gpus: [\"0000:09:00.0\", \"0000:0c:00.0\"]\n    cpus: 0-1,4\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : clean) utf16.append({letter, '\0'});
  for (const std::string& text :
       Strings{"\xef\xbb\xbf" + clean, utf16, join(split(clean, '\n'), "\r\n"), join(split(clean, '\n'), "\r"),
               "---\n" + clean + "...\n", "# note\n\n" + clean + "exclude:\nhealth:\n---\n",
               "wait: 2 min # long\nslots: {a: {gpus: [09:00.0, 0C:00.0], cpus: [0, 1, 4]}}",
               "slots:\n  a:\n    cpus: 0-1, 4\n    gpus: 09:00.0, gpu-00000000000000AB\nwait: 120",
               "wait:\t2m\nslots:\n  a:\n    cpus: '0,1,4'\n    gpus:\n    - 09:00.0\n    - 0000:0c:00.0"}) {
    EXPECT_EQ(compiled(text), compiled(clean)) << text;
  }
  for (const char* empty : {"\n", "# nothing\n", "---\n", "{}", "slots:\n", "\xef\xbb\xbf"})
    EXPECT_EQ(compiled(empty), compiled(""));
}

TEST(Config, NoneLiftsADefaultLimit) {
  EXPECT_EQ(compiled("defaults: {cpus: 1, memory: 1G}\nslots: {a: {gpus: 09:00.0, cpus: none, memory: None}}"),
            compiled("slots: {a: 09:00.0}"));
}

TEST(Config, AProbeMayBeAShellLine) {
  EXPECT_EQ(parse_config("health: {probe: rocminfo}", "").settings.health.probe, Strings{"rocminfo"});
  EXPECT_EQ(parse_config("health:\n  probe: a | b", "").settings.health.probe, (Strings{"/bin/sh", "-c", "a | b"}));
}

TEST(Config, AnErrorGivesTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\n\nwiat: 1s", "line 3: unknown key 'wiat'"},
      {"wait: 1s\nwait: 2s", "line 2: 'wait' is given twice"},
      {"\nwait:\nkind: a.b/gpu", "line 2: 'wait' must be a time"},
      {"wait:5s", "line 1: 'config.yaml' must be keys with values"},
      {"kind: gpu", "'kind' must be a domain and a class"},
      {"kind: vendor.com/g", "'kind' must be a domain and a class"},
      {"isolation: none", "must be fenced or cooperative, not 'none'"},
      {"counted: [slot1]", "must be a counted request"},
      {"exclude:\n- 09:00.0\n- 9", "line 3: 'exclude' must be a PCI address"},
      {"exclude: “09:00.0”", "must be a PCI address such as 0000:09:00.0, or a UUID, not '“09:00.0”'"},
      {"exclude: 0d:00.0", "line 1: '0d:00.0' is no device of this host"},
      {"slots:\n\ta: 09:00.0", "line 2: indent with spaces, not tabs"},
      {"slots: [09:00.0]", "'slots' must be keys with values"},
      {"slots:\n  a: {}", "line 2: slot 'a' has no 'gpus'"},
      {"slots:\n  a: {gpu: 09:00.0}", "line 2: unknown key 'gpu'"},
      {"slots: {Any-2: 09:00.0}", "it is already a request"},
      {"slots: {a b: 09:00.0}", "'a b' cannot name a slot"},
      {"slots:\n  a: 09:00.0\n  b: 09:00.0", "line 3: '09:00.0' is already in slot 'a'"},
      {"slots: {a: 09:00.0/1}", "is no GPU of this host"},
      {"exclude: 09:00.0\nslots: {a: 09:00.0}", "line 2: '09:00.0' is in a slot and also excluded"},
      {"defaults: {memory: 32}", "'memory' must be a size"},
      {"defaults:\n  memory:\n", "line 2: 'memory' must be a size"},
      {"defaults:\n  cpus:\n", "line 2: 'cpus' must be a list"},
      {"kind:\u00a0a.b/gpu\nwait: 1s", "line 1: it has a no-break space"},
      {"```yaml\nwait: 1s\n```", "line 1: unknown token in '```yaml'"},
      {"defaults: {shares: 0}", "'shares' must be a whole number"},
      {"defaults: {cpus: 7-3}", "'cpus' must be a list"},
      {"defaults: {env: {A B: 1}}", "'A B' is not a variable's name"},
      {"defaults: {env: {A: \"\\0\"}}", "text without NUL"},
      {"defaults: {env: {GPUSLOT_SLOT: a}}", "gpuslot sets GPUSLOT_SLOT itself"},
      {"defaults: {env: {HIP_VISIBLE_DEVICES: 1}}", "it can only be dropped"},
      {"defaults: {env: {ROCR_VISIBLE_DEVICES: ~}}\nisolation: cooperative", "cannot be dropped"},
      {"health: {timeout: 0}", "'timeout' must be more than 0"},
      {"wait: 1s\n---\nwait: 2s", "line 3: a second document"},
      {"exclude: &a [*a]", "'exclude' must be one value"},
      {"exclude: " + std::string(100000, '['), "line 1: "},
      {",", "line 1: "},
      {"wait: 1s\n,\n", "line 2: "},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(error_of([&] { compiled(each.first); }), ::testing::HasSubstr(each.second)) << each.first.substr(0, 80);
  }
}

}  // namespace
}  // namespace gpuslot::testing
