#include "service/rights.hpp"

#include <gmock/gmock.h>

#include "driven_core.hpp"

namespace gpuslot::testing {
namespace {

TEST(Rights, ALeaseOrAWaiterIsItsOwnersAndRootsAlone) {
  DrivenCore host(inventory_of(cards(1)));
  for (const char id : {'a', 'b'}) host.ask(DrivenCore::run_request(id, 1001, "any"));
  const auto refusal = [&](uid_t user, const Request& request) {
    return error_of([&] { require_right({user, ProcessId{7}}, request, host.core); });
  };
  for (const std::string& id : {std::string(32, 'a'), std::string(32, 'b')}) {
    const request::Ask ask{.id = id, .requests = {"any"}};
    for (const Request& request : std::vector<Request>{
             ask, request::Begin{id}, request::GiveUp{ask}, request::Attach{id}, request::Finish{id},
             request::AwaitContainer{"", id}, request::Examine{id}, request::Cancel{{id}}, request::Hold{id}})
      EXPECT_NE(refusal(1002, request), "") << name_of(request);
    for (const uid_t user : {0U, 1001U}) EXPECT_EQ(refusal(user, request::Cancel{{id}}), "");
  }
  EXPECT_THAT(refusal(1001, request::Finish{std::string(32, 'a')}), ::testing::HasSubstr("ends with its processes"));
}

TEST(Rights, AMembersProbeIsAnOrdinaryJob) {
  const request::Ask ask{.kind = HolderKind::probe, .even_offline = true};
  const LeaseRequest members = lease_request_of({1001}, ask, {});
  EXPECT_TRUE(members.holder.kind == HolderKind::job && !members.needs.for_probe && !members.needs.even_offline);
  EXPECT_TRUE(lease_request_of({0}, ask, {}).needs.even_offline);
}

}  // namespace
}  // namespace gpuslot::testing
