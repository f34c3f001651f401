#include <linux/bpf.h>
#include <sys/syscall.h>

#include <cstring>

#include "confine/filter.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

using Program = std::vector<bpf_insn>;

bpf_insn instruction(unsigned code, unsigned target, unsigned source, std::size_t offset, unsigned value) {
  bpf_insn made{.code = static_cast<std::uint8_t>(code),
                .off = static_cast<std::int16_t>(offset),
                .imm = static_cast<std::int32_t>(value)};
  made.dst_reg = target & 15;
  made.src_reg = source & 15;
  return made;
}

Program device_program(const Allowed& allowed) {
  constexpr unsigned type = BPF_REG_2;
  constexpr unsigned major = BPF_REG_3;
  constexpr unsigned minor = BPF_REG_4;
  Program program;
  const auto load = [&](unsigned target, std::size_t field) {
    program.push_back(instruction(BPF_LDX | BPF_MEM | BPF_W, target, BPF_REG_1, field, 0));
  };
  const auto skip_if = [&](unsigned test, unsigned left, unsigned right, std::size_t count) {
    program.push_back(instruction(BPF_JMP | test | BPF_K, left, 0, count, right));
  };
  const auto answer = [&](bool permit) {
    program.push_back(instruction(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, permit ? 1 : 0));
    program.push_back(instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0));
  };
  load(type, offsetof(bpf_cgroup_dev_ctx, access_type));
  load(major, offsetof(bpf_cgroup_dev_ctx, major));
  load(minor, offsetof(bpf_cgroup_dev_ctx, minor));
  program.push_back(instruction(BPF_ALU64 | BPF_AND | BPF_K, type, 0, 0, 0xffff));
  skip_if(BPF_JEQ, type, BPF_DEVCG_DEV_CHAR, 2);
  answer(true);
  for (const unsigned gpu_major : allowed.denied_majors()) {
    std::vector<DeviceNumber> here =
        without(allowed.nodes, [&](const DeviceNumber& device) { return device.major != gpu_major; });
    skip_if(BPF_JNE, major, gpu_major, 3 * here.size() + 2);
    for (const DeviceNumber& device : here) {
      skip_if(BPF_JNE, minor, device.minor, 2);
      answer(true);
    }
    answer(false);
  }
  answer(true);
  return program;
}

/// The kernel may lack device programs, and a scheduler may attach its own in a way that allows no other below it.
long call_bpf(bpf_cmd command, bpf_attr& request, const char* operation) {
  const long result = syscall(SYS_bpf, command, &request, sizeof request);
  if (result < 0 && contains(std::array{ENOSYS, EINVAL, EPERM}, errno)) throw Error(errno_text(operation), Exit::never);
  return check(result, operation);
}

}  // namespace

// Two plain system calls: libbpf would bring libelf and zlib into a hook that starts with every container.
void fence_cgroup_v2(const Fd& cgroup, const Allowed& allowed) {
  if (allowed.nodes.size() > 1024 || allowed.more_majors.size() > 8) {
    throw Error("the fence is past the limit of 1024 nodes and 8 more majors");
  }
  const Program program = device_program(allowed);
  bpf_attr request;
  std::memset(&request, 0, sizeof request);
  request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
  request.insns = reinterpret_cast<std::uintptr_t>(program.data());
  request.insn_cnt = static_cast<std::uint32_t>(program.size());
  request.license = reinterpret_cast<std::uintptr_t>("Apache-2.0");
  std::string_view("gpuslot_fence").copy(request.prog_name, sizeof request.prog_name - 1);
  const Fd loaded(call_bpf(BPF_PROG_LOAD, request, "load the device filter"));

  std::memset(&request, 0, sizeof request);
  request.target_fd = static_cast<std::uint32_t>(cgroup.get());
  request.attach_bpf_fd = static_cast<std::uint32_t>(loaded.get());
  request.attach_type = BPF_CGROUP_DEVICE;
  request.attach_flags = BPF_F_ALLOW_MULTI;
  call_bpf(BPF_PROG_ATTACH, request, "attach the device filter");
}

}  // namespace gpuslot
