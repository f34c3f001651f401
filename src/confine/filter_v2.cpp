#include "confine/bpf.hpp"
#include "confine/filter.hpp"
#include "confine/guard.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

DeviceProgram fence_program(const Allowed& allowed) {
  DeviceProgram program;
  // Whether a node exists may be asked. podman 5 asks that of each in a folder that it is given, and stops at a
  // refusal.
  program.skip_if(BPF_JNE, DeviceProgram::access, 0, 2);
  program.answer(true);
  for (const unsigned gpu_major : allowed.denied_majors()) {
    std::vector<DeviceNumber> here =
        without(allowed.nodes, [&](const DeviceNumber& device) { return device.major != gpu_major; });
    program.skip_if(BPF_JNE, DeviceProgram::major, gpu_major, 3 * here.size() + 2);
    for (const DeviceNumber& device : here) {
      program.skip_if(BPF_JNE, DeviceProgram::minor, device.minor, 2);
      program.answer(true);
    }
    program.answer(false);
  }
  program.answer(true);
  return program;
}

}  // namespace

void fence_cgroup_v2(const Fd& cgroup, const Allowed& allowed) {
  if (allowed.nodes.size() > 1024 || allowed.more_majors.size() > 8) {
    throw Error("the fence is past the limit of 1024 nodes and 8 more majors");
  }
  const Fd loaded = fence_program(allowed).load("gpuslot_fence");
  bpf_attr request = bpf_request();
  request.target_fd = static_cast<std::uint32_t>(cgroup.get());
  request.attach_bpf_fd = static_cast<std::uint32_t>(loaded.get());
  request.attach_type = BPF_CGROUP_DEVICE;
  request.attach_flags = BPF_F_ALLOW_MULTI;
  call_bpf(BPF_PROG_ATTACH, request, "attach the device filter");
  if (!allowed.nodes.empty()) admit_cgroup(cgroup);
}

}  // namespace gpuslot
