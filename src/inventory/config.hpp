// config.yaml as plain data, before it meets the hardware.
#pragma once

#include "inventory/config_entry.hpp"
#include "inventory/inventory.hpp"
#include "sys/error.hpp"

namespace gpuslot {

/// A GPU's address or UUID, and the line of the file that has it.
struct GpuName {
  std::string text;
  int line = 0;
};

struct SlotConfig {
  Slot slot;  ///< with no GPUs yet
  std::vector<GpuName> gpus;
  bool local_cpus = false;
  int line = 0;
};

/// A slot is in the pool if it passes every test that is given.
struct PoolConfig {
  std::string name;
  int line = 0;
  std::uint64_t min_vram = 0;
  Strings architectures;
  Strings vendors;
  Strings slots;
};

struct Config {
  std::string source;
  Settings settings;
  std::vector<GpuName> exclude;
  SlotConfig defaults;
  std::vector<SlotConfig> slots;           ///< empty if each GPU is to get a slot of its own
  std::vector<SlotConfig> adjusted_slots;  ///< entries with no `gpus`, which adjust the slots that each GPU gets
  std::vector<PoolConfig> pools;
};

constexpr const char* config_fix = "sudoedit /etc/gpuslot/config.yaml && sudo gpuslot setup";
constexpr std::size_t largest_config = std::size_t{256} << 10;

/// Parses the text of a configuration. Throws an Error that gives `source`, the line and the cause.
Config parse_config(const std::string& text, const std::string& source);

inline Error config_error(const std::string& source, int line, const std::string& cause) {
  return Error(fmt::format("{}: line {}: {}", source, line, cause));
}

/// Reads the value of the key `pools`.
std::vector<PoolConfig> read_pools(const Entry& map);

}  // namespace gpuslot
