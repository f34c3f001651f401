#include <map>

#include "confine/bpf.hpp"
#include "confine/filter.hpp"
#include "confine/guard.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr const char* fence_name = "gpuslot_fence";

/// Makes the map in which a fence counts opens. The kernel gives each cgroup that the program is attached to a counter
/// of its own in this map.
Fd new_map_of_opens() {
  bpf_attr request = bpf_request();
  request.map_type = BPF_MAP_TYPE_CGROUP_STORAGE;
  request.key_size = sizeof(bpf_cgroup_storage_key);
  request.value_size = sizeof(std::uint64_t);
  return Fd(call_bpf(BPF_MAP_CREATE, request, "make the fence's counter"));
}

void count_and_permit(DeviceProgram& program, const Fd& opens) {
  program.load_map(BPF_REG_1, opens);
  program.add(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2);
  program.add(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_get_local_storage);
  program.add(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_1, 0, 0, 1);
  program.add(BPF_STX | BPF_XADD | BPF_DW, BPF_REG_0, BPF_REG_1);
  program.answer(true);
}

Fd load_fence(const Allowed& allowed) {
  const std::vector<unsigned> majors = allowed.denied_majors();
  const std::vector<DeviceNumber> nodes =
      without(allowed.nodes, [&](const DeviceNumber& node) { return !contains(majors, node.major); });
  DeviceProgram program;
  // The fence lets a process ask whether a node exists. podman 5 asks that of each node in a folder that it is given,
  // and stops at a refusal.
  program.skip_if(BPF_JNE, DeviceProgram::access, 0, 2);
  program.answer(true);
  // `left` is the number of instructions still to add before the code that counts an open, to which each allowed node
  // jumps.
  std::size_t left = 3 * majors.size() + nodes.size() + 2;
  for (const unsigned major : majors) {
    const auto here = without(nodes, [&](const DeviceNumber& node) { return node.major != major; });
    --left;
    program.skip_if(BPF_JNE, DeviceProgram::major, major, here.size() + 2);
    for (const DeviceNumber& node : here) {
      --left;
      program.skip_if(BPF_JEQ, DeviceProgram::minor, node.minor, left);
    }
    program.answer(false);
    left -= 2;
  }
  program.answer(true);
  if (nodes.empty()) return program.load(fence_name);
  const Fd opens = new_map_of_opens();
  count_and_permit(program, opens);
  return program.load(fence_name);
}

/// Returns the loaded program for this fence. Loading takes the kernel longer than all the rest of a grant, so the
/// programs are cached.
const Fd& loaded_fence(const Allowed& allowed) {
  constexpr std::size_t most_kept = 256;
  // A forked child has closed the cached descriptors, and must not close them again. So it abandons its parent's cache
  // and starts a new one.
  static pid_t owner = 0;
  static std::map<Allowed, Fd>* loaded = nullptr;
  if (owner != getpid()) {
    owner = getpid();
    loaded = new std::map<Allowed, Fd>;
  }
  if (const auto found = loaded->find(allowed); found != loaded->end()) return found->second;
  if (loaded->size() >= most_kept) loaded->clear();
  Fd program = load_fence(allowed);
  return loaded->emplace(allowed, std::move(program)).first->second;
}

/// The ids of a cgroup's own device programs, and the flags with which they were attached.
struct AttachedPrograms {
  std::vector<std::uint32_t> ids = std::vector<std::uint32_t>(64);  ///< 64 is the kernel's limit
  std::uint32_t flags = 0;
};

/// Lists a cgroup's device programs. On failure, returns nullopt and sets errno.
std::optional<AttachedPrograms> programs_of(const Fd& cgroup, std::uint32_t query_flags = 0) {
  AttachedPrograms found;
  bpf_attr request = bpf_request();
  request.query.target_fd = static_cast<std::uint32_t>(cgroup.get());
  request.query.attach_type = BPF_CGROUP_DEVICE;
  request.query.query_flags = query_flags;
  request.query.prog_ids = address_for_bpf(found.ids.data());
  request.query.prog_cnt = static_cast<std::uint32_t>(found.ids.size());
  if (try_bpf(BPF_PROG_QUERY, request) < 0) return std::nullopt;
  found.ids.resize(request.query.prog_cnt);
  found.flags = request.query.attach_flags;
  return found;
}

bool describe_program(const Fd& program, bpf_prog_info& info) {
  bpf_attr request = bpf_request();
  request.info.bpf_fd = static_cast<std::uint32_t>(program.get());
  request.info.info_len = sizeof info;
  request.info.info = address_for_bpf(&info);
  return try_bpf(BPF_OBJ_GET_INFO_BY_FD, request) == 0;
}

/// Opens a program or a map: `command` is BPF_PROG_GET_FD_BY_ID or BPF_MAP_GET_FD_BY_ID. On failure, returns an invalid
/// descriptor and sets errno.
Fd open_by_id(bpf_cmd command, std::uint32_t id) {
  bpf_attr request = bpf_request();
  request.start_id = id;
  return Fd(try_bpf(command, request));
}

bool has_program(const Fd& cgroup, const Fd& program) {
  bpf_prog_info info{};
  const auto attached = programs_of(cgroup);
  return attached && describe_program(program, info) && contains(attached->ids, info.id);
}

/// Returns why this cgroup can never have a fence, or "" if the kernel shows no such reason. The error of a failed
/// attempt does not tell, as EINVAL and EPERM have many causes, such as a sandbox or a security module.
std::string why_no_fence_is_possible(const Fd& cgroup) {
  if (!programs_of(cgroup) && (errno == ENOSYS || errno == EINVAL)) return "this kernel has no device programs";
  // A scheduler may attach its own with neither BPF_F_ALLOW_MULTI nor BPF_F_ALLOW_OVERRIDE.
  const dev_t hierarchy = stat_of(cgroup).st_dev;
  for (Fd above = open_at(cgroup.get(), ".", O_RDONLY); stat_of(above).st_dev == hierarchy;
       above = open_at(above.get(), "..", O_RDONLY)) {
    const auto attached = programs_of(above);
    if (attached && !attached->ids.empty() && attached->flags == 0) return "a device filter above it allows no other";
  }
  return "";
}

void attach_program(const Fd& cgroup, const Fd& program) {
  bpf_attr request = bpf_request();
  request.target_fd = static_cast<std::uint32_t>(cgroup.get());
  request.attach_bpf_fd = static_cast<std::uint32_t>(program.get());
  request.attach_type = BPF_CGROUP_DEVICE;
  request.attach_flags = BPF_F_ALLOW_MULTI;
  if (try_bpf(BPF_PROG_ATTACH, request) == 0) return;
  const int cause = errno;
  // The kernel refuses to attach one program twice, as for a container that is started again in the same cgroup.
  if (!has_program(cgroup, program)) fail_errno("attach the device filter", {}, cause);
}

std::vector<std::uint32_t> programs_in_effect(const Fd& cgroup) {
  const auto found = programs_of(cgroup, BPF_F_QUERY_EFFECTIVE);
  if (!found) fail_errno("list the device filters");
  return found->ids;
}

/// Attaches the fence, keeping in force the programs of the cgroups above. A program that was attached with
/// BPF_F_ALLOW_OVERRIDE, as that of a scheduler's job may be, stops applying to a cgroup that has its own. So such a
/// program is attached to this cgroup too.
void attach_fence(const Fd& cgroup, const Allowed& allowed) {
  const std::vector<std::uint32_t> before = programs_in_effect(cgroup);
  attach_program(cgroup, loaded_fence(allowed));
  const std::vector<std::uint32_t> after = before.empty() ? before : programs_in_effect(cgroup);
  for (const std::uint32_t id : without(before, [&](std::uint32_t each) { return contains(after, each); })) {
    const Fd displaced = open_by_id(BPF_PROG_GET_FD_BY_ID, id);
    if (!displaced && errno == ENOENT) continue;  // the program's owner has just detached it
    check(displaced.get(), "keep the device filter of the cgroup above");
    attach_program(cgroup, displaced);
  }
}

}  // namespace

void fence_cgroup_v2(const Fd& cgroup, const Allowed& allowed) {
  if (allowed.nodes.size() > 1024 || allowed.more_majors.size() > 8) {
    throw Error("the fence is past the limit of 1024 nodes and 8 more majors");
  }
  try {
    attach_fence(cgroup, allowed);
  } catch (const Error&) {
    const std::string reason = why_no_fence_is_possible(cgroup);
    if (reason.empty()) throw;
    throw Error(reason, Exit::never);
  }
  if (!allowed.nodes.empty()) admit_cgroup(cgroup);
}

std::optional<std::uint64_t> opens_through_fence(const Fd& cgroup) {
  for (const std::uint32_t id : programs_of(cgroup).value_or(AttachedPrograms{{}}).ids) {
    std::uint32_t map_id = 0;
    bpf_prog_info info{};
    info.nr_map_ids = 1;
    info.map_ids = address_for_bpf(&map_id);
    if (!describe_program(open_by_id(BPF_PROG_GET_FD_BY_ID, id), info) || std::string_view(info.name) != fence_name)
      continue;
    const bpf_cgroup_storage_key key{stat_of(cgroup).st_ino, BPF_CGROUP_DEVICE};
    std::uint64_t opens = 0;
    if (on_map_entry(BPF_MAP_LOOKUP_ELEM, open_by_id(BPF_MAP_GET_FD_BY_ID, map_id), &key, &opens)) return opens;
  }
  return std::nullopt;
}

}  // namespace gpuslot
