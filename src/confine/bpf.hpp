// BPF device programs for a cgroup, built with a few plain system calls. libbpf would bring libelf and zlib into a hook
// that starts with every container.
#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <vector>

#include "sys/fd.hpp"

namespace gpuslot {

class DeviceProgram {
 public:
  /// The registers in which the program's first instructions put the kind of access and the device's number.
  static constexpr unsigned access = BPF_REG_5;
  static constexpr unsigned major = BPF_REG_3;
  static constexpr unsigned minor = BPF_REG_4;

  /// Starts the program with instructions that permit every block device.
  DeviceProgram();

  void add(unsigned code, unsigned target, unsigned source = 0, long offset = 0, unsigned value = 0);
  /// Adds a jump over the next `count` instructions, taken if the register `left` passes `test` against the constant
  /// `right`.
  void skip_if(unsigned test, unsigned left, unsigned right, std::size_t count);
  /// `answer` and `load_map` each add two instructions, which a jump over them must count.
  void answer(bool permit);
  void load_map(unsigned target, const Fd& map);

  [[nodiscard]] Fd load(const char* name) const;

 private:
  std::vector<bpf_insn> instructions_;
};

/// Returns a zeroed request. The kernel wants every unused byte to be 0, which no initialiser of a union ensures.
bpf_attr bpf_request();
/// Makes the bpf system call. On failure, returns -1 and sets errno.
long try_bpf(bpf_cmd command, bpf_attr& request);
/// Makes the bpf system call, and throws on failure.
long call_bpf(bpf_cmd command, bpf_attr& request, const char* operation);

/// Runs a command on one entry of a map, and returns whether the command succeeded. With BPF_MAP_GET_NEXT_KEY, `value`
/// receives the next key.
bool on_map_entry(bpf_cmd command, const Fd& map, const void* key, const void* value = nullptr);

template <typename Value>
std::uint64_t address_for_bpf(const Value* value) {
  return reinterpret_cast<std::uintptr_t>(value);
}

}  // namespace gpuslot
