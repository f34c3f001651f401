// Device programs for a cgroup. They take a few plain system calls: libbpf would bring libelf and zlib into a hook that
// starts with every container.
#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <vector>

#include "sys/fd.hpp"

namespace gpuslot {

class DeviceProgram {
 public:
  /// Where its first instructions put what is being asked for.
  static constexpr unsigned access = BPF_REG_5;
  static constexpr unsigned major = BPF_REG_3;
  static constexpr unsigned minor = BPF_REG_4;

  /// It starts by permitting every block device.
  DeviceProgram();

  void add(unsigned code, unsigned target, unsigned source = 0, long offset = 0, unsigned value = 0);
  void skip_if(unsigned test, unsigned left, unsigned right, std::size_t count);
  /// Each of these is two instructions.
  void answer(bool permit);
  void load_map(unsigned target, const Fd& map);

  [[nodiscard]] Fd load(const char* name) const;

 private:
  std::vector<bpf_insn> instructions_;
};

/// The kernel wants every unused byte to be 0, which no initializer of a union ensures.
bpf_attr bpf_request();
/// Sets errno, as the system call does.
long try_bpf(bpf_cmd command, bpf_attr& request);
/// Throws on failure.
long call_bpf(bpf_cmd command, bpf_attr& request, const char* operation);

/// A command on one entry of a map. With BPF_MAP_GET_NEXT_KEY, `value` is for the key that comes next.
bool on_map_entry(bpf_cmd command, const Fd& map, const void* key, const void* value = nullptr);

template <typename Value>
std::uint64_t address_for_bpf(const Value* value) {
  return reinterpret_cast<std::uintptr_t>(value);
}

}  // namespace gpuslot
