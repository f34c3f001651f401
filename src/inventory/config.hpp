// config.yaml as plain data, before it meets the hardware.
#pragma once

#include "inventory/config_entry.hpp"
#include "inventory/inventory.hpp"
#include "sys/error.hpp"

namespace gpuslot {

/// An address or a UUID, and where the file has it.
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
  std::vector<SlotConfig> slots;           ///< none for one slot a GPU
  std::vector<SlotConfig> adjusted_slots;  ///< those with no `gpus`, which are among the slots that each GPU gets
  std::vector<PoolConfig> pools;
};

constexpr const char* config_fix = "sudoedit /etc/gpuslot/config.yaml && sudo gpuslot setup";
constexpr std::size_t largest_config = std::size_t{256} << 10;

/// Throws an Error that gives `source`, the line and the cause.
Config parse_config(const std::string& text, const std::string& source);

inline Error config_error(const std::string& source, int line, const std::string& cause) {
  return Error(fmt::format("{}: line {}: {}", source, line, cause));
}

/// The value of the key `pools`.
std::vector<PoolConfig> read_pools(const Entry& map);

}  // namespace gpuslot
