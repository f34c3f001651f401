#include <gmock/gmock.h>

#include "hosts.hpp"
#include "schedulers/allocation.hpp"
#include "schedulers/htcondor/htcondor.hpp"
#include "schedulers/slurm/files.hpp"
#include "schedulers/slurm/node.hpp"
#include "schedulers/slurm/tools.hpp"

namespace gpuslot::testing {
namespace {

using ::testing::HasSubstr;

std::string given(const Variables& env, const std::string& gres = "") {
  CapturedFiles host;
  host.files = {{"/etc/slurm/gres.conf", gres},
                {"/etc/slurm/n.conf", "name=GPU file=/dev/dri/renderD144"},
                {"/ad", "TotalGPUs = 0"}};
  const Inventory inventory = inventory_of(cards(3, [](Card& card, unsigned index) { card.unique_id = index; }));
  std::string names;
  const std::string error = error_of([&] {
    const auto allocation = allocation_in(env, inventory, host);
    names = allocation ? slot_names(inventory, inventory.find(allocation->gpus)) : "unconfined";
  });
  return names + error;
}

TEST(Slurm, CoresAreWholeSocketsInSlurmsOwnNumbers) {
  // Linux deals the CPUs out to two sockets in turn, and 8 to 15 are the second threads.
  CapturedFiles host = host_with(cards(2));
  for (unsigned cpu = 0; cpu < 16; ++cpu) {
    const std::string directory = "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/";
    host.files[directory + "physical_package_id"] = std::to_string(cpu % 2);
    host.files[directory + "thread_siblings_list"] = format_cpus({cpu % 8, cpu % 8 + 8});
  }
  host.files[directory_of({"0000:01:00.0"}) + "/local_cpulist"] = "1,3,9,11";
  const slurm::Export made = slurm::export_inventory(compile({}, host, {}).inventory, host, "n1", false);
  EXPECT_THAT(made.gres.at(1), HasSubstr(" Cores=4-7 "));
  EXPECT_THAT(made.gres.at(3), HasSubstr(" Cores=0-7 "));
  EXPECT_EQ(made.slurm.back(), "NodeName=n1 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 Gres=gpu:gfx90a:2");
}

TEST(Slurm, Lists) {
  EXPECT_EQ(slurm::expand("n[08-10,3],x,r[1-2]n[1]"), (Strings{"n08", "n09", "n10", "n3", "x", "r1n1", "r2n1"}));
  for (const char* bad : {"n[", "n[]", "n[2-1]", "n[a]"})
    EXPECT_THAT(error_of([&] { slurm::expand(bad); }), HasSubstr("not a list"));
  EXPECT_THAT(error_of([] { slurm::expand("n[0-9999][0-9999]"); }), HasSubstr("past the limit"));
}

TEST(Slurm, TheNodeOnAHost) {
  const auto node = [](const std::string& text, const std::string& hostname) {
    CapturedFiles host;
    host.files = {{"/slurm.conf", text}};
    return slurm::node_on(slurm::read_lines(host, "/slurm.conf"), hostname);
  };
  const std::vector<std::array<std::string, 3>> cases{
      {"", "gpu07.example.org", "gpu07"},
      {"NodeName=b[1-3] nodehostname = gpu[06-08]", "gpu07.example.org", "b2"},
      {"NodeName=gpu07 NodeHostname=gpu08\nNodeName=gpu08 NodeHostname=gpu07", "gpu07", "gpu08"},
      {"NodeName=a NodeHostname=gpu07.example.net\nNodeName=b NodeHostname=gpu07.example.org", "gpu07.example.org",
       "b"},
      {"NodeName=gpu07.example.org", "gpu07", "gpu07.example.org"},
      {"NodeName=DEFAULT CPUs=2\nNodeName=a NodeHostname=localhost", "gpu07", "a"},
      {"NodeName=localhost\nNodeName=x[\nNodeName=gpu[01-10]", "gpu07", "gpu07"},
  };
  for (const auto& [text, hostname, name] : cases) EXPECT_EQ(node(text, hostname), name) << text;
  EXPECT_THAT(error_of([&] { node("\nNodeName=gpu[", "gpu07"); }), HasSubstr("line 2: 'gpu[' is not a list"));
}

TEST(Slurm, AFileAsPeopleWriteIt) {
  const std::string gres =
      "\xef\xbb\xbf# all nodes\r\nNodeName=n[01-02] Name = gpu \\\r\n  File=\"/dev/dri/renderD[128,136]\" # two\r\n"
      "NodeName=n03 Name=gpu File=/dev/nvidia0\r\nName=shard Count=8\r\nInclude n.conf";
  EXPECT_EQ(given({{"SLURM_JOB_GPUS", "1,2"}, {"SLURMD_NODENAME", "n02"}}, gres), "slot1 slot2");
}

TEST(Slurm, LinksComeBeforeFilesAndAStepBeforeItsJob) {
  const std::string gres = "Name=gpu File=/dev/dri/renderD128 Links=0,-1\nName=gpu File=/dev/dri/renderD136 Links=-1,0";
  EXPECT_EQ(given({{"SLURM_JOB_GPUS", "0"}}, gres), "slot1");
  EXPECT_EQ(given({{"SLURM_JOB_GPUS", "0,1"}, {"SLURM_STEP_GPUS", "1"}}, gres), "slot0");
  EXPECT_EQ(given({{"SLURM_JOB_ID", "1"}, {"SLURM_JOB_GPUS", "0"}, {"SLURM_STEP_ID", "0"}}, gres), "");
  EXPECT_EQ(given({{"SLURM_JOB_GPUS", "0"}, {"SLURM_STEP_ID", "4294967290"}}, gres), "slot1");
  EXPECT_EQ(given({{"SLURM_JOB_GPUS", "0"}, {"_CONDOR_AssignedGPUs", "0,GPU-0000000000000001"}}, gres), "slot1");
}

TEST(Slurm, AStepsListThatMayBeInheritedIsTakenOnlyWithinTheJobs) {
  const std::string gres = "Name=gpu File=/dev/dri/renderD[128,136]";
  EXPECT_EQ(given({{"ENVIRONMENT", "BATCH"}, {"SLURM_JOB_GPUS", "0,1"}, {"SLURM_STEP_GPUS", "1"}}, gres), "slot1");
  EXPECT_THAT(given({{"ENVIRONMENT", "BATCH"}, {"SLURM_JOB_GPUS", "0"}, {"SLURM_STEP_GPUS", "1"}}, gres),
              HasSubstr("cannot tell"));
}

TEST(Htcondor, Ids) {
  const auto assigned = [](const char* ids) { return given({{"_CONDOR_AssignedGPUs", ids}}); };
  EXPECT_EQ(assigned("0, GPU-0000000000000002"), "slot0 slot2");
  EXPECT_EQ(assigned("none") + assigned("10000"), "");
  EXPECT_EQ(given({{"_CONDOR_AssignedGPUs", "10000"}, {"_CONDOR_MACHINE_AD", "/ad"}}), "unconfined");
  for (const char* unknown : {"CUDA0", "1", "GPU-00000000"}) EXPECT_THAT(assigned(unknown), HasSubstr("cannot tell"));
}

TEST(Htcondor, AModelStaysText) {
  Inventory inventory = inventory_of(cards(1));
  inventory.gpus[0].model = "a\"; START=false\n\\";
  Strings warnings;
  EXPECT_THAT(htcondor::inventory_ad(inventory, warnings), HasSubstr(R"( DeviceName="a\"; START=false\\n\\";)"));
}

}  // namespace
}  // namespace gpuslot::testing
