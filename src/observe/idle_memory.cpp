#include "observe/idle_memory.hpp"

#include <nlohmann/json.hpp>

#include "sys/file.hpp"
#include "sys/json.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {
constexpr int idle_memory_format = 1;
}

IdleMemory IdleMemory::load() {
  try {
    const auto text = read_file(paths::idle_memory, mebibyte);
    if (!text) return {};
    const Json json = parse_stored(*text, paths::idle_memory, idle_memory_format);
    return {json.at("bytes"), json.at("pid_namespace")};
  } catch (const std::exception&) {
    return {};
  }
}

void IdleMemory::store() const noexcept {
  try {
    replace_file(paths::idle_memory,
                 dump_json({{"format", idle_memory_format}, {"pid_namespace", pid_namespace}, {"bytes", bytes}}));
  } catch (const std::exception&) {
    return;
  }
}

bool IdleMemory::is_of_our_namespace() const { return pid_namespace == 0 || pid_namespace == our_namespace("pid"); }

}  // namespace gpuslot
