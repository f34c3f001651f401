// What our processes say to each other, and the log's and the ledger's lines.
#include <gmock/gmock.h>

#include "confine/protocol.hpp"
#include "faults/examination.hpp"
#include "hosts.hpp"
#include "leases/ledger.hpp"
#include "sys/command.hpp"
#include "sys/json_fields.hpp"

namespace gpuslot::testing {
namespace {

using ::testing::HasSubstr;

template <typename Value>
std::string as(std::string_view text) {
  try {
    return Json(parse_json(text, "text").get<Value>()).dump();
  } catch (const Json::exception& error) {
    return error.what();
  }
}

TEST(JsonIntegers, EachTypeReadsBackItsLimits) {
  for (const char* text : {"-2147483648", "0", "2147483647"}) EXPECT_EQ(as<int>(text), text);
  EXPECT_EQ(as<unsigned>("4294967295"), "4294967295");
  EXPECT_EQ(as<std::int64_t>("-9223372036854775808"), "-9223372036854775808");
  EXPECT_EQ(as<std::uint64_t>("18446744073709551615"), "18446744073709551615");
  EXPECT_EQ(as<Exit>("75"), "75");
}

TEST(JsonIntegers, OneThatDoesNotFitIsRefusedAndNeverWrapsRound) {
  for (const char* text : {"4294967296", "-1", "1.5", "1e30", "666666666666666666666666661", "true", "\"1\"", "null"})
    EXPECT_THAT(as<unsigned>(text), HasSubstr("is not a whole number from 0 to 4294967295")) << text;
  for (const std::string& result :
       {as<int>("2147483648"), as<int>("-2147483649"), as<std::uint64_t>("18446744073709551616"), as<Exit>("1e30"),
        as<Duration>("9223372036854775808"), as<Duration>("-1e30"), as<std::vector<unsigned>>("[0,4294967296]"),
        as<std::optional<unsigned>>("-1")})
    EXPECT_THAT(result, HasSubstr("is not a whole number"));
}

TEST(Channel, CarriesAnyBytesOfAnyLengthBothWays) {
  const Forked child = fork_child([](const Channel& parent) {
    parent.send(parent.receive().value());
    return 0;
  });
  const Environment sent{{"A", "\xff\n" + std::string(1 << 20, '\0')}, {"B", std::nullopt}};
  child.channel.send(sent);
  EXPECT_TRUE(child.channel.receive().value().get<Environment>() == sent);
  EXPECT_FALSE(child.channel.receive());
  EXPECT_EQ(wait_for(child.pid), 0);
}

TEST(Channel, AChildsErrorArrivesWithItsFields) {
  const Forked child =
      fork_child([](const Channel&) -> int { throw Error("a cause. Fix: none", "a fix", Exit::never); });
  EXPECT_THAT([&] { return child.channel.receive(); },
              ::testing::Throws<Error>(::testing::AllOf(::testing::Property(&Error::cause, "a cause. Fix: none"),
                                                        ::testing::Property(&Error::fix, "a fix"),
                                                        ::testing::Property(&Error::code, Exit::never))));
  EXPECT_NE(wait_for(child.pid), 0);
}

TEST(FenceProtocol, EachRequestReadsBack) {
  using Action = FenceRequest::Action;
  for (const FenceRequest& request : {FenceRequest{Action::fence, "/a b", 7, {{{226, 128}}, {237}}},
                                      {Action::close, "/a", 8},
                                      {Action::adopt, "/a", 9, {}, "lease-1-a"}}) {
    const FenceRequest read = FenceRequest::parse(request.str());
    EXPECT_EQ(std::tie(read.action, read.cgroup, read.cgroup_id, read.allowed.nodes, read.allowed.more_majors,
                       read.lease_file),
              std::tie(request.action, request.cgroup, request.cgroup_id, request.allowed.nodes,
                       request.allowed.more_majors, request.lease_file));
  }
}

TEST(FenceProtocol, AnythingElseIsRefused) {
  for (const char* packet : {"", "open 1\n7\n\n/a", "fence 2\n7\n\n/a", "fence 1\nx\n\n/a", "fence 1\n7\n226\n/a",
                             "fence 1\n7\n\na", "fence 1\n7\n\n/a\n/b"})
    EXPECT_THAT(error_of([&] { FenceRequest::parse(packet); }), HasSubstr("malformed")) << packet;
}

TEST(HealthProtocol, AVerdictStaysText) {
  const Verdict read = parse_verdict(verdict_text({.messages = {"\x1b[2J\"],\"faults\":[\"x"}, .notes = {"ok"}}));
  EXPECT_FALSE(read.is_faulty());
  EXPECT_EQ(read.lines(), (Strings{"kernel: \\x1b[2J\"],\"faults\":[\"x", "ok"}));
}

TEST(HealthProtocol, AReplyThatIsCutShortIsNoVerdict) {
  const std::string whole = verdict_text({.faults = {"dead"}});
  for (std::size_t size = 0; size + 1 < whole.size(); ++size)
    EXPECT_THAT(error_of([&] { parse_verdict(whole.substr(0, size)); }), HasSubstr("did not answer"));
  EXPECT_EQ(error_of([] { parse_verdict(refusal_text(Error("busy"))); }), "busy");
}

TEST(Ledger, ANameCannotForgeAnotherLine) {
  const Lease lease{.id = std::string(32, 'a')};
  const Event event{.user = "ann",
                    .gpus = {"a", "b"},
                    .held = Duration(5),
                    .name = "x\nj\t1\t1\t1\t1\t1\ti\tbob\ts\tn\t",
                    .exit_code = 3};
  Strings seen;
  for_each_entry(ledger_line(event, lease, {}) + "\nj\t1\tcut short", [&](const LedgerEntry& entry) {
    seen.push_back(fmt::format("{} {} {} {}", entry.user, entry.held.count(), entry.gpus, entry.exit_code != 0));
  });
  EXPECT_EQ(seen, Strings{"ann 5 2 true"});
}

TEST(Ledger, AContainerCountsOnlyOnceItsJobHasGone) {
  const Lease job{.id = std::string(32, 'a')};
  const Lease container{.id = std::string(32, 'b'), .nesting = {job.id, job.id, 0, job.id}};
  EXPECT_EQ(ledger_line({}, container, {job, container}), "");
  EXPECT_TRUE(ledger_line({}, container, {container}).starts_with("\nn\t"));
}

}  // namespace
}  // namespace gpuslot::testing
