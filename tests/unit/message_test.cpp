// What our processes say to each other, and the log's and the ledger's lines.
#include <gmock/gmock.h>

#include "client/protocol.hpp"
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

TEST(Protocol, AMessageReadsBack) {
  const request::Ask ask{
      .id = "id", .kind = HolderKind::container, .requests = {"any", "a\nb"}, .wait = Duration(0), .may_join = true};
  const auto read = std::get<request::Ask>(parse_request(request_text(ask)));
  EXPECT_EQ(std::tie(read.id, read.kind, read.requests, read.wait, read.time_limit, read.may_join),
            std::tie(ask.id, ask.kind, ask.requests, ask.wait, ask.time_limit, ask.may_join));
  EXPECT_EQ(std::get<request::Finish>(parse_request(request_text(request::Finish{"id", 0}))).exit_code, 0);
  EXPECT_EQ(std::get<request::Finish>(parse_request(request_text(request::Finish{"id"}))).exit_code, std::nullopt);
}

TEST(Protocol, AnythingElseIsRefused) {
  for (const char* packet :
       {"", "[]", "{}", R"({"type": "open"})", R"({"type": "ask", "wait": "1s"})", R"({"type": "cancel", "ids": 1})"})
    EXPECT_THROW(parse_request(packet), Error) << packet;
}

TEST(Protocol, AVerdictStaysText) {
  const Verdict read = parse_verdict(verdict_text({.messages = {"\x1b[2J\"],\"faults\":[\"x"}, .notes = {"ok"}}));
  EXPECT_FALSE(read.is_faulty());
  EXPECT_EQ(read.lines(), (Strings{"kernel: \\x1b[2J\"],\"faults\":[\"x", "ok"}));
}

TEST(Protocol, AReplyThatIsCutShortIsNoVerdict) {
  const std::string whole = verdict_text({.faults = {"dead"}});
  for (std::size_t size = 0; size + 1 < whole.size(); ++size) EXPECT_THROW(parse_verdict(whole.substr(0, size)), Error);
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
