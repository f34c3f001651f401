#include <gmock/gmock.h>

#include "jobs/advice.hpp"
#include "jobs/named_descriptors.hpp"

namespace gpuslot::testing {
namespace {

TEST(Detach, FindsTheDescriptorsThatACommandNames) {
  const std::vector<std::pair<std::string, std::vector<NamedDescriptor>>> cases{
      {"-", {{0, "-"}}},
      {"--input=-", {{0, "--input=-"}}},
      {"if=/dev/stdin", {{0, "if=/dev/stdin"}}},
      {"/dev/fd/63", {{63, "/dev/fd/63"}}},
      {"diff /dev/fd/3 /proc/self/fd/4", {{3, ""}, {4, ""}}},
      {"echo | x=/dev/stdin", {{0, ""}}},
      {"/dev/fd/1", {}},
      {"/dev/fd/", {}},
      {"--", {}},
      {"a-", {}}};
  for (const auto& [word, named] : cases) EXPECT_EQ(named_descriptors({"program", word}), named) << word;
}

TEST(Tmux, TheWarningHasTheLineThatPutsTheJobInside) {
  const auto advice = [](const Strings& command) {
    const std::string warning = tmux_warning({"gpuslot", "run", "-d", "--gpus", "2", "--"}, command);
    return warning.empty() ? "" : warning.substr(warning.find(": ", 10) + 2);
  };
  EXPECT_EQ(advice({"tmux", "new", "-ds", "train", "./train --fast"}),
            "tmux new -ds train gpuslot run --gpus 2 -- sh -c './train --fast'");
  EXPECT_EQ(advice({"/usr/bin/tmux", "-Lwork", "split", "-t", "1", "-h", "./train", "-v", ";", "detach"}),
            "/usr/bin/tmux -Lwork split -t 1 -h gpuslot run --gpus 2 -- ./train -v ';' detach");
  EXPECT_EQ(advice({"tmux", "send-keys", "./train", "Enter"}), "gpuslot run --gpus 2 -- COMMAND");
  EXPECT_THAT(advice({"tmux", "-S", "socket"}), ::testing::StartsWith("tmux -S socket new gpuslot run --gpus 2 -- "));
  EXPECT_EQ(advice({"tmux", "ls"}), "");
  EXPECT_EQ(advice({"echo", "tmux", "new"}), "");
}

}  // namespace
}  // namespace gpuslot::testing
