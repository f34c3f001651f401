#include "confine/protocol.hpp"

#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {
constexpr std::array greetings{"fence 1", "close 1", "adopt 1"};
}

std::string FenceRequest::str() const {
  Strings numbers = mapped(allowed.nodes, [](const DeviceNumber& device) { return device.str(); });
  for (const unsigned major : allowed.more_majors) numbers.push_back(fmt::format("!{}", major));
  return join({greetings.at(static_cast<std::size_t>(action)), std::to_string(cgroup_id),
               action == Action::adopt ? lease_file : join(numbers, " "), cgroup},
              "\n");
}

FenceRequest FenceRequest::parse(std::string_view packet) {
  const Strings lines = split(packet, '\n');
  const auto id = lines.size() == 4 ? parse_number<std::uint64_t>(lines[1]) : std::nullopt;
  if (!id || !contains(greetings, lines[0]) || !lines[3].starts_with('/') || contains(lines[3], '\0')) {
    throw Error("the request is malformed");
  }
  FenceRequest request{named(greetings, lines[0], Action::fence), lines[3], *id};
  if (request.action == Action::adopt) request.lease_file = lines[2];
  for (const auto& word : request.action == Action::adopt ? Strings{} : split(lines[2], ' ')) {
    if (const auto major = number_after("!", word)) {
      add_once(request.allowed.more_majors, *major);
      continue;
    }
    const auto device = DeviceNumber::parse(word);
    if (!device) throw Error("a device number in the request is malformed");
    add_once(request.allowed.nodes, *device);
  }
  return request;
}

}  // namespace gpuslot
