#include "sys/text.hpp"

#include <gtest/gtest.h>

#include "property.hpp"
#include "sys/command.hpp"
#include "sys/units.hpp"

namespace gpuslot::testing {
namespace {

TEST(Units, Durations) {
  const std::map<std::string, int> valid{{"90s", 90000},  {"5m", 300000},     {"5 min", 300000}, {"200", 200000},
                                         {"0", 0},        {"1h30m", 5400000}, {"1.5H", 5400000}, {"250ms", 250},
                                         {" 2 s ", 2000}, {"1m 30s", 90000}};
  for (const auto& [text, milliseconds] : valid) EXPECT_EQ(parse_duration(text), Duration(milliseconds)) << text;
  for (const char* text : {"", "soon", "-1s", "1h30", "5x", "1e9", "1.2.3s", "400d", "1,5h", "nan"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
  EXPECT_EQ(format_duration(Duration(200000)), "200s");
  EXPECT_EQ(format_duration(Duration(720000)), "12m");
  EXPECT_EQ(format_duration(Duration(3660000)), "1h1m");
  EXPECT_EQ(format_time(Duration(0)), "1970-01-01T00:00:00Z");
  EXPECT_EQ(format_time(Duration(1709251199999)), "2024-02-29T23:59:59Z");
}

TEST(Units, Sizes) {
  for (const char* text : {"32G", "32 GiB", "32gb", "32Gi", "32768M", "34359738368", "0.03125T"}) {
    EXPECT_EQ(parse_size(text), std::uint64_t{32} << 30) << text;
  }
  for (const char* text : {"", "G", "-1G", "32 gigs", "1G1M", "99999999T", "1,5G"})
    EXPECT_FALSE(parse_size(text)) << text;
}

TEST(Units, ADayOrATimeOfDayIsTheLastThatHasBegun) {
  const auto date = [](const char* text) { return parse_date(text, parse_date("2026-03-01 09:30", {}).value()); };
  EXPECT_EQ(date("Yesterday"), date("2026-02-28"));
  EXPECT_EQ(date("today"), date("2026-03-01"));
  EXPECT_EQ(date("8:00"), date("2026-03-01 08:00"));
  EXPECT_EQ(date("17:45:10"), date("2026-02-28 17:45:10"));
  EXPECT_EQ(date("yesterday 08:00"), date("2026-02-28 08:00"));
  EXPECT_TRUE(date("yesterday 08:00"));
  for (const char* text : {"25:00", ":", "yesterdays", "today today"}) EXPECT_FALSE(date(text)) << text;
}

TEST(Units, CpuLists) {
  EXPECT_EQ(format_cpus(parse_cpus("8, 0-2,1 , 4 - 5").value()), "0-2,4-5,8");
  for (const char* text : {"3-1", "a", "1,,2", "1-", "0-4000000000", "1-2-3"}) EXPECT_FALSE(parse_cpus(text)) << text;
}

TEST(Text, PrintableSpellsOutWhatWouldSteerATerminal) {
  EXPECT_EQ(printable("é ✓\x1b[2J\n\x7f"), "é ✓\\x1b[2J\\n\\x7f");
  EXPECT_EQ(printable("\xc2\x9b|\x9b|\xc0\xaf|\xe2\x80"), "\\xc2\\x9b|\\x9b|\\xc0\\xaf|\\xe2\\x80");
}

TEST(Text, AShellReadsAnyWordBack) {
  EXPECT_TRUE(holds([] {
    const auto text = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("a '\"\\$`*~#=;\n\xff(){}!")));
    RC_ASSERT(output_of({"sh", "-c", "export X=" + shell_word(text) + "; printf %s \"$X\""}).value() == text);
  }));
}

TEST(Lines, ThoseWithAnyKeyComeOnceAndInOrder) {
  EXPECT_EQ(lines_with_any("b a a\nc\n\na\nxb", {"b", "a"}), "b a a\na\nxb\n");
  EXPECT_EQ(lines_with_any("a\n", {"z"}), "");
  EXPECT_EQ(lines_with_any("", {"a"}), "");
}

}  // namespace
}  // namespace gpuslot::testing
