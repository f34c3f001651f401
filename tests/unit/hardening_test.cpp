#include <gmock/gmock.h>
#include <sys/socket.h>

#include "../fuzz/targets.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/process.hpp"
#include "sys/sandbox.hpp"

namespace gpuslot::testing {
namespace {

TEST(Cgroups, AUsersOwnCgroupCannotPassForAnother) {
  EXPECT_TRUE(lists_cgroup("0::/system.slice/mps.service", "/system.slice/mps.service"));
  EXPECT_TRUE(lists_cgroup("1:cpu:/\n0::/system.slice/mps.service/below", "/system.slice/mps.service"));
  for (const char* text :
       {"0::/user.slice/0::/system.slice/mps.service", "1:name=x:/0::/system.slice/mps.service/\n0::/",
        "0::/system.slice/mps.service2", "0::/system.slice", ""})
    EXPECT_FALSE(lists_cgroup(text, "/system.slice/mps.service")) << text;
}

TEST(Json, OnlyTheNamedObjectAtTheSecondLevelIsLeftOut) {
  const auto cut = [](std::string_view text) { return without_nested_object(text, "big"); };
  EXPECT_EQ(cut(R"({"a": {"big": {"x": ["}\"", {}]}, "b": 1}})"), R"({"a": {"big": {}, "b": 1}})");
  for (const char* text : {R"({"big": {"x": 1}})", R"({"a": {"big": "{1}", "b": {"big": {"x": 1}}}})",
                           R"({"a": {"b": "big", "c": {"x": 1}}})", R"({"a": {"big": {"x)", R"({"a\)", "}}}"})
    EXPECT_EQ(cut(text), text);
}

TEST(Fuzzing, SeedsAndFindingsPass) {
  for (const auto& [name, target] : fuzz_targets()) {
    const std::string directory = FUZZ_INPUTS "/" + name + "/";
    ASSERT_THAT(list_directory(directory), ::testing::Not(::testing::IsEmpty())) << name;
    for (const auto& file : list_directory(directory)) {
      SCOPED_TRACE(directory + file);
      EXPECT_NO_THROW(target(read_file(directory + file, mebibyte).value()));
    }
  }
}

// The fuzzer is built by clang, so only this takes GCC's code through each way out of a parser.
TEST(Fuzzing, EachValueOfAJsonSeedMayBeWrong) {
  const Json wrong_values = Json::parse(R"([null, -1, 1e30, "x", [[]], {"x": 1}])");
  for (const auto& [name, file] :
       {std::pair{"lease", "seed"}, {"stored", "seed"}, {"container", "seed"}, {"verdict", "reply"}}) {
    const Json seed = Json::parse(read_file(fmt::format(FUZZ_INPUTS "/{}/{}", name, file), mebibyte).value());
    const Json leaves = seed.flatten();
    for (const auto& leaf : leaves.items()) {
      for (const Json& wrong : wrong_values) {
        Json damaged = seed;
        damaged[Json::json_pointer(leaf.key())] = wrong;
        EXPECT_NO_THROW(fuzz_targets().at(name)(damaged.dump())) << name << leaf.key() << " = " << wrong.dump();
      }
    }
  }
}

int try_calls_under_seccomp() {
  restrict_system_calls({"getppid", "sigaltstack"});  // AddressSanitizer needs the second
  const bool refused = socket(AF_UNIX, SOCK_STREAM, 0) < 0 && errno == EPERM;
  return refused && getppid() > 0 ? 42 : 1;
}

TEST(Sandbox, RefusesWhatIsNotListed) {
  EXPECT_EXIT(_exit(try_calls_under_seccomp()), ::testing::ExitedWithCode(42), "");
}

}  // namespace
}  // namespace gpuslot::testing
