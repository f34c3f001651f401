#include "sys/process_id.hpp"

#include <utility>

#include "sys/text.hpp"

namespace gpuslot {

std::string ProcessId::str() const {
  return fmt::format("{} {} {} {} {}", pid, pid_namespace, start, time_namespace, pidfs_id);
}

std::optional<ProcessId> ProcessId::parse(std::string_view text) {
  std::vector<std::uint64_t> numbers;
  for (const auto& word : split(text, ' ')) {
    const auto number = parse_number<std::uint64_t>(word);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  if (numbers.size() != 5 || !std::in_range<pid_t>(numbers[0])) return std::nullopt;
  return ProcessId{static_cast<pid_t>(numbers[0]), numbers[1], numbers[2], numbers[3], numbers[4]};
}

}  // namespace gpuslot
