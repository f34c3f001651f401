#include "confine/bpf.hpp"

#include <sys/syscall.h>

#include <array>
#include <cstring>

#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

DeviceProgram::DeviceProgram() {
  constexpr unsigned type = BPF_REG_2;
  const auto read = [&](unsigned target, long field) { add(BPF_LDX | BPF_MEM | BPF_W, target, BPF_REG_1, field); };
  read(type, offsetof(bpf_cgroup_dev_ctx, access_type));
  read(major, offsetof(bpf_cgroup_dev_ctx, major));
  read(minor, offsetof(bpf_cgroup_dev_ctx, minor));
  add(BPF_ALU64 | BPF_MOV | BPF_X, access, type);
  add(BPF_ALU64 | BPF_RSH | BPF_K, access, 0, 0, 16);
  add(BPF_ALU64 | BPF_AND | BPF_K, type, 0, 0, 0xffff);
  skip_if(BPF_JEQ, type, BPF_DEVCG_DEV_CHAR, 2);
  answer(true);
}

void DeviceProgram::add(unsigned code, unsigned target, unsigned source, long offset, unsigned value) {
  bpf_insn made{.code = static_cast<std::uint8_t>(code),
                .off = static_cast<std::int16_t>(offset),
                .imm = static_cast<std::int32_t>(value)};
  made.dst_reg = target & 15;
  made.src_reg = source & 15;
  instructions_.push_back(made);
}

void DeviceProgram::skip_if(unsigned test, unsigned left, unsigned right, std::size_t count) {
  add(BPF_JMP | test | BPF_K, left, 0, static_cast<long>(count), right);
}

void DeviceProgram::answer(bool permit) {
  add(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, permit ? 1 : 0);
  add(BPF_JMP | BPF_EXIT, 0);
}

void DeviceProgram::load_map(unsigned target, const Fd& map) {
  add(BPF_LD | BPF_DW, target, BPF_PSEUDO_MAP_FD, 0, static_cast<unsigned>(map.get()));
  add(0, 0);  // the upper half of the 64-bit constant
}

Fd DeviceProgram::load(const char* name) const {
  bpf_attr request = bpf_request();
  request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
  request.insns = address_for_bpf(instructions_.data());
  request.insn_cnt = static_cast<std::uint32_t>(instructions_.size());
  request.license = address_for_bpf("Apache-2.0");
  std::string_view(name).copy(request.prog_name, sizeof request.prog_name - 1);
  return Fd(call_bpf(BPF_PROG_LOAD, request, "load the device filter"));
}

bpf_attr bpf_request() {
  bpf_attr request;
  std::memset(&request, 0, sizeof request);
  return request;
}

long try_bpf(bpf_cmd command, bpf_attr& request) { return syscall(SYS_bpf, command, &request, sizeof request); }

bool on_map_entry(bpf_cmd command, const Fd& map, const void* key, const void* value) {
  bpf_attr request = bpf_request();
  request.map_fd = static_cast<std::uint32_t>(map.get());
  request.key = address_for_bpf(key);
  request.value = address_for_bpf(value);
  return try_bpf(command, request) == 0;
}

long call_bpf(bpf_cmd command, bpf_attr& request, const char* operation) {
  return check(try_bpf(command, request), operation);
}

}  // namespace gpuslot
