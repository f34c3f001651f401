#include "confine/scratch_cgroup.hpp"

#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr std::string_view scratch_prefix = "gpuslot-scratch-";

/// What is still in them, such as podman's pause process, moves to the cgroup `outer`.
void remove_cgroups(const std::string& directory, const std::string& outer) {
  for (const auto& name : list_directory(directory)) {
    const std::string below = fmt::format("{}/{}", directory, name);
    if (exists(below + "/cgroup.procs")) remove_cgroups(below, outer);
  }
  const Fd processes(open((outer + "/cgroup.procs").c_str(), O_WRONLY | O_CLOEXEC));
  for (const auto& pid : split(read_attribute(directory + "/cgroup.procs").value_or(""), '\n')) {
    if (write(processes.get(), pid.data(), pid.size()) < 0) continue;  // it has ended
  }
  // A process that has been killed can no longer be moved, and takes a moment to leave.
  for (int tries = 0; rmdir(directory.c_str()) != 0 && errno == EBUSY && tries < 100; ++tries) usleep(10000);
}

}  // namespace

ScratchCgroup::ScratchCgroup() {
  const std::string own = cgroup_path_of(getpid(), "devices");
  cgroup_.path = fmt::format("{}/{}{}-{}", own == "/" ? "" : own, scratch_prefix, getpid(), random_id().substr(0, 8));
  directory_ = fmt::format("{}{}{}", paths::cgroups, host_has_cgroup_v2() ? "" : "/devices", cgroup_.path);
  cgroup_.directory = make_cgroup(directory_, scratch_prefix);
}

ScratchCgroup::~ScratchCgroup() { remove_cgroups(directory_, dirname(directory_)); }

void ScratchCgroup::enter(pid_t pid) const {
  write_attribute(AT_FDCWD, directory_ + "/cgroup.procs", std::to_string(pid));
}

}  // namespace gpuslot
