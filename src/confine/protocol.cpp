#include "confine/protocol.hpp"

#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {
constexpr const char* greeting = "fence 1";
}

std::string FenceRequest::str() const {
  Strings numbers = mapped(allowed.nodes, [](const DeviceNumber& device) { return device.str(); });
  for (const unsigned major : allowed.more_majors) numbers.push_back(fmt::format("!{}", major));
  return join({greeting, std::to_string(cgroup_id), join(numbers, " "), cgroup}, "\n");
}

FenceRequest FenceRequest::parse(std::string_view packet) {
  const Strings lines = split(packet, '\n');
  const auto id = lines.size() == 4 ? parse_number<std::uint64_t>(lines[1]) : std::nullopt;
  if (!id || lines[0] != greeting || !lines[3].starts_with('/') || contains(lines[3], '\0')) {
    throw Error("the request is malformed");
  }
  FenceRequest request{lines[3], *id};
  for (const auto& word : split(lines[2], ' ')) {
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
