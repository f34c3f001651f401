#include "confine/guard.hpp"

#include <sys/mount.h>
#include <sys/sysmacros.h>

#include <map>
#include <set>

#include "confine/bpf.hpp"
#include "confine/cgroup.hpp"
#include "inventory/host_variables.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// The device number of the node by which a process tests whether the guard refuses it. No driver has major 0.
constexpr DeviceNumber canary{0, 4711};
constexpr unsigned most_admitted = 16384;
/// The deepest level at which the guard finds an admitted cgroup. Levels count from the host's root, even in a cgroup
/// namespace.
constexpr unsigned deepest_level = 32;
constexpr std::string_view pass_prefix = "gpuslot-pass-";

std::uint32_t number_for_bpf(const Fd& file) { return static_cast<std::uint32_t>(file.get()); }

Fd new_admitted_map() {
  bpf_attr request = bpf_request();
  request.map_type = BPF_MAP_TYPE_HASH;
  request.key_size = sizeof(std::uint64_t);
  request.value_size = 1;
  request.max_entries = most_admitted;
  return Fd(call_bpf(BPF_MAP_CREATE, request, "make the guard's map"));
}

Fd open_pinned(const char* path) {
  bpf_attr request = bpf_request();
  request.pathname = address_for_bpf(path);
  return Fd(try_bpf(BPF_OBJ_GET, request));
}

void pin(const Fd& object, const char* path) {
  bpf_attr request = bpf_request();
  request.pathname = address_for_bpf(path);
  request.bpf_fd = number_for_bpf(object);
  check(try_bpf(BPF_OBJ_PIN, request), "pin", path);
}

/// Builds and loads the guard's program. A device that is not in `refused` is let through after a few comparisons. So
/// is mknod, which a runtime needs before the container has its lease. So is the question whether a node exists, by
/// which a process tells the guard from a scheduler's fence.
Fd load_guard(std::vector<DeviceNumber> refused, const Fd& map) {
  refused.push_back(canary);
  std::map<unsigned, std::set<unsigned>> minors;
  for (const DeviceNumber& node : refused) minors[node.major].insert(node.minor);
  // `left` is the number of instructions still to add before the search of the ancestor cgroups, to which each refused
  // node jumps.
  std::size_t left = 2;
  for (const auto& each : minors) left += 1 + each.second.size();
  DeviceProgram program;
  program.skip_if(BPF_JSET, DeviceProgram::access, BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE, 2);
  program.answer(true);
  for (const auto& [major, its_minors] : minors) {
    --left;
    program.skip_if(BPF_JNE, DeviceProgram::major, major, its_minors.size());
    for (const unsigned minor : its_minors) {
      --left;
      program.skip_if(BPF_JEQ, DeviceProgram::minor, minor, left);
    }
  }
  program.answer(true);
  constexpr long key = -8;
  for (unsigned level = 1; level <= deepest_level; ++level) {
    program.add(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_1, 0, 0, level);
    program.add(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_get_current_ancestor_cgroup_id);
    program.skip_if(BPF_JNE, BPF_REG_0, 0, 2);
    program.answer(false);
    program.add(BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, BPF_REG_0, key);
    program.load_map(BPF_REG_1, map);
    program.add(BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_2, BPF_REG_10);
    program.add(BPF_ALU64 | BPF_ADD, BPF_REG_2, 0, 0, static_cast<unsigned>(key));
    program.add(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_map_lookup_elem);
    program.skip_if(BPF_JEQ, BPF_REG_0, 0, 2);
    program.answer(true);
  }
  program.answer(false);
  return program.load("gpuslot_guard");
}

/// Erases from `ids` the id of each cgroup at or below `directory`. A cgroup's id is its directory's inode.
void erase_living(const std::string& directory, std::set<std::uint64_t>& ids) {
  struct stat status {};
  if (stat(directory.c_str(), &status) < 0 || !S_ISDIR(status.st_mode)) return;
  ids.erase(status.st_ino);
  const bool has_children = status.st_nlink > 2;
  if (!has_children) return;
  for (const auto& name : list_directory(directory)) erase_living(fmt::format("{}/{}", directory, name), ids);
}

/// Deletes the ids of removed cgroups from the map. Nothing tells us when a cgroup goes, so this is done only when the
/// map is full.
void forget_removed(const Fd& map) {
  std::set<std::uint64_t> ids;
  // The kernel starts a walk of the map again if another process deletes the current key, so the steps are limited.
  std::uint64_t key = 0;
  for (std::uint64_t steps = 0; steps < std::uint64_t{4} * most_admitted; ++steps) {
    const bool has_next = on_map_entry(BPF_MAP_GET_NEXT_KEY, map, steps == 0 ? nullptr : &key, &key);
    if (!has_next) break;
    ids.insert(key);
  }
  erase_living(paths::cgroups, ids);
  for (const std::uint64_t& id : ids) on_map_entry(BPF_MAP_DELETE_ELEM, map, &id);
}

}  // namespace

void require_guard_support() {
  constexpr const char* fix = "use a kernel that has it, or set unleased: allow";
  if (!host_has_cgroup_v2())
    throw Error("'unleased: deny' needs cgroup v2, and this host has cgroup v1",
                "boot with systemd.unified_cgroup_hierarchy=1");
  try {
    load_guard({}, new_admitted_map());
  } catch (const Error& error) {
    throw Error(
        fmt::format(
            "'unleased: deny' needs the device programs of Linux 6.1 or later, and this kernel refuses ours ({})",
            error.cause()),
        fix);
  }
}

void prepare_guard() {
  if (open_pinned(paths::guard_map)) return;
  make_directories(paths::guard);
  if (stat_of(open_path(paths::guard, O_PATH)).st_dev == stat_of(open_path(paths::run, O_PATH)).st_dev)
    check(mount("gpuslot", paths::guard, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700"), "mount", paths::guard);
  pin(new_admitted_map(), paths::guard_map);
}

void raise_guard(const std::vector<DeviceNumber>& refused) {
  const Fd program = load_guard(refused, open_pinned(paths::guard_map));
  if (mknod(paths::guard_canary, S_IFCHR, makedev(canary.major, canary.minor)) < 0 && errno != EEXIST)
    fail_errno("make", paths::guard_canary);
  check(chmod(paths::guard_canary, 0666), "chmod", paths::guard_canary);
  bpf_attr request = bpf_request();
  if (const Fd link = open_pinned(paths::guard_link)) {
    request.link_update.link_fd = number_for_bpf(link);
    request.link_update.new_prog_fd = number_for_bpf(program);
    if (try_bpf(BPF_LINK_UPDATE, request) == 0) return;
    if (errno != ENOLINK) fail_errno("replace the guard");
    unlink(paths::guard_link);  // somebody has detached the link
  }
  const Fd root = open_path(paths::cgroups, O_RDONLY | O_DIRECTORY);
  request = bpf_request();
  request.link_create.prog_fd = number_for_bpf(program);
  request.link_create.target_fd = number_for_bpf(root);
  request.link_create.attach_type = BPF_CGROUP_DEVICE;
  pin(Fd(call_bpf(BPF_LINK_CREATE, request, "attach the guard to the root cgroup")), paths::guard_link);
}

void lift_guard() {
  if (!exists(paths::guard)) return;
  // The kernel would take a moment to detach a link that is only unpinned.
  if (const Fd link = open_pinned(paths::guard_link)) {
    bpf_attr request = bpf_request();
    request.link_detach.link_fd = number_for_bpf(link);
    check(try_bpf(BPF_LINK_DETACH, request), "detach the guard");
  }
  // Another mount namespace may keep the file system, so its files go first.
  for (const char* path : {paths::guard_link, paths::guard_map, paths::guard_canary}) unlink(path);
  umount2(paths::guard, MNT_DETACH);
  rmdir(paths::guard);
}

bool is_guard_raised() { return exists(paths::guard_canary); }

void admit_cgroup(const Fd& cgroup) { admit_cgroup_id(stat_of(cgroup).st_ino); }

void admit_cgroup_id(std::uint64_t id, bool admitted) {
  if (!exists(paths::guard_map)) return;
  const Fd map = open_pinned(paths::guard_map);
  if (!map && errno == ENOENT) return;
  check(map.get(), "open", paths::guard_map);
  const char nothing = 0;
  if (!admitted) {
    if (!on_map_entry(BPF_MAP_DELETE_ELEM, map, &id) && errno != ENOENT) fail_errno("have the guard shut out a cgroup");
    return;
  }
  if (on_map_entry(BPF_MAP_UPDATE_ELEM, map, &id, &nothing)) return;
  forget_removed(map);
  if (!on_map_entry(BPF_MAP_UPDATE_ELEM, map, &id, &nothing)) fail_errno("have the guard admit a cgroup");
}

bool is_admitted(const std::string& cgroup) {
  const Fd map = open_pinned(paths::guard_map);
  char value = 0;
  for (std::string path = cgroup; path.size() > 1; path = dirname(path)) {
    const std::uint64_t id = version_of(cgroup_directory(path).c_str()).inode;
    if (on_map_entry(BPF_MAP_LOOKUP_ELEM, map, &id, &value)) return true;
  }
  return false;
}

// The process gets a new cgroup because it shares its present one with root's shell, which must stay refused.
void pass_guard() {
  if (!is_guarded() || !is_real_root()) return;
  const std::string own = cgroup_directory(cgroup_path_of(getpid(), ""));
  const Fd cgroup = make_cgroup(fmt::format("{}/{}{}-{:.8}", own, pass_prefix, getpid(), random_id()), pass_prefix);
  admit_cgroup(cgroup);
  write_attribute(cgroup.get(), "cgroup.procs", "0");
}

}  // namespace gpuslot
