#include "confine/job_cgroup.hpp"

#include <poll.h>

#include "confine/fence.hpp"
#include "confine/limits.hpp"
#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr std::string_view name_prefix = "gpuslot-job-";

std::string directory_of(const std::string& cgroup) { return paths::cgroups + (cgroup == "/" ? "" : cgroup); }

bool is_ours(const std::string& cgroup) {
  struct stat status {};
  return stat(directory_of(cgroup).c_str(), &status) == 0 && (status.st_uid == geteuid() || geteuid() == 0);
}

/// The address of the bus of the systemd that would make a scope for this user; "" if there is none.
std::string systemd_bus() {
  const std::string socket =
      geteuid() == 0 ? "/run/dbus/system_bus_socket" : fmt::format("/run/user/{}/bus", geteuid());
  const bool runs = exists("/run/systemd/system") && (geteuid() == 0 || is_ours(user_manager_cgroup(geteuid())));
  return runs && exists(socket) ? "unix:path=" + socket : "";
}

/// The nearest of our cgroups, from `own` up, whose children can have the controllers that the slots' limits need.
/// A cgroup that has processes cannot give them any.
std::optional<std::string> parent_for_limits(const Inventory& inventory, const std::string& own) {
  Strings needed;
  for (const Slot& slot : inventory.slots) {
    if (!slot.limits.cpus.empty()) add_once(needed, "+cpuset");
    if (slot.limits.memory != 0) add_once(needed, "+memory");
  }
  if (needed.empty()) return own;
  const std::string text = join(needed, " ");
  for (std::string path = own; is_ours(path); path = dirname(path)) {
    const bool is_root = path.size() <= 1;
    const bool is_empty = read_attribute(directory_of(path) + "/cgroup.procs") == "";
    const Fd control(open((directory_of(path) + "/cgroup.subtree_control").c_str(), O_WRONLY | O_CLOEXEC));
    if ((is_empty || is_root) && write(control.get(), text.data(), text.size()) > 0) return path;
    if (is_root) break;
  }
  return std::nullopt;
}

/// With those below it, as podman makes them. One that has a process stays.
void remove_tree(const std::string& directory) {
  if (rmdir(directory.c_str()) == 0 || errno != EBUSY) return;
  if (read_attribute(directory + "/cgroup.events").value_or("").find("populated 0") == std::string::npos) return;
  for (const auto& name : list_directory(directory)) remove_tree(fmt::format("{}/{}", directory, name));
  rmdir(directory.c_str());
}

/// The bits of systemd's AllowedCPUs, as busctl takes an array of bytes.
Strings cpu_mask(const CpuSet& cpus) {
  std::vector<unsigned> bytes(*cpus.rbegin() / 8 + 1);
  for (const unsigned cpu : cpus) bytes[cpu / 8] |= 1U << cpu % 8;
  Strings words = mapped(bytes, [](unsigned byte) { return std::to_string(byte); });
  words.insert(words.begin(), {"AllowedCPUs", "ay", std::to_string(bytes.size())});
  return words;
}

/// For a job whose only fence is the one that its scheduler has set.
void require_others_hidden(const Inventory& inventory, const Selection& gpus) {
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (gpu.work_nodes().empty() || contains(gpus, index) || is_hidden(gpu)) continue;
    throw Error(
        fmt::format("the job may not leave its scheduler's cgroup or add a fence to it, and that does not hide {}",
                    gpu.id.str()),
        "have the scheduler constrain devices, and ask for all of the job's GPUs with --gpu all");
  }
}

}  // namespace

JobCgroup::JobCgroup(const Inventory& inventory, const std::string& id, bool stay_inside)
    : name_(fmt::format("{}{}-{}", name_prefix, getpid(), id.substr(0, 8))) {
  const std::string own = host_has_cgroup_v2() ? cgroup_path_of(getpid(), "") : "";
  const bool may_make = !own.empty() && is_ours(own);
  if (stay_inside && !may_make) {
    maker_ = Maker::scheduler;
    return;
  }
  if (own.empty()) throw Error("a job can be fenced only on cgroup v2", "boot with systemd.unified_cgroup_hierarchy=1");
  if (!is_real_root()) connect_to_fence_service();
  if (stay_inside) {
    stays_inside_ = true;
    make_below(own);
    return;
  }
  // The cgroups of a user's systemd are theirs too, but only that systemd may arrange them.
  const bool is_delegated = may_make && geteuid() != 0 && !own.starts_with(user_manager_cgroup(geteuid()));
  const bool has_systemd = !systemd_bus().empty();
  if (const auto parent =
          is_delegated || (may_make && !has_systemd) ? parent_for_limits(inventory, own) : std::nullopt) {
    make_below(*parent);
  } else if (has_systemd) {
    maker_ = Maker::systemd;
  } else if (may_make) {
    make_below(own);  // it is refused later if its slot has limits
  } else {
    throw Error("the job cannot have a cgroup of its own, and so no fence", delegation_fix(user_name(geteuid())));
  }
}

void JobCgroup::make_below(const std::string& parent) {
  // A leftover that holds no GPU can outlast its job, and keep its cgroup from being removed then.
  for (const auto& name : list_directory(directory_of(parent))) {
    const auto maker = name.starts_with(name_prefix) ? parse_number<pid_t>(split(name, '-').at(2)) : std::nullopt;
    if (maker && !is_alive(with_pid_alone(*maker))) remove_tree(fmt::format("{}/{}", directory_of(parent), name));
  }
  path_ = fmt::format("{}/{}", directory_of(parent), name_);
  check(mkdir(path_.c_str(), 0755), "make the cgroup", path_);
  directory_ = open_path(path_, O_RDONLY | O_DIRECTORY);
}

// Through busctl, as loading libsystemd would slow every job that is not fenced too.
void JobCgroup::start_scope(pid_t command, const Limits& limits) const {
  std::vector<Strings> properties{{"PIDs", "au", "1", std::to_string(command)},
                                  {"Delegate", "b", "true"},
                                  {"CollectMode", "s", "inactive-or-failed"}};
  // Limits that systemd knows of survive its reloads.
  if (limits.memory != 0) properties.push_back({"MemoryMax", "t", std::to_string(limits.memory)});
  if (!limits.cpus.empty()) properties.push_back(cpu_mask(limits.cpus));
  Strings call{"busctl",
               "--address=" + systemd_bus(),
               "call",
               "org.freedesktop.systemd1",
               "/org/freedesktop/systemd1",
               "org.freedesktop.systemd1.Manager",
               "StartTransientUnit",
               "ssa(sv)a(sa(sv))",
               name_ + ".scope",
               "fail",
               std::to_string(properties.size())};
  for (const Strings& property : properties) call.insert(call.end(), property.begin(), property.end());
  call.emplace_back("0");
  const Duration deadline = uptime() + std::chrono::seconds(30);
  for (const bool asked = output_of(call).has_value(); !cgroup_path_of(command, "").ends_with(name_ + ".scope");
       poll(nullptr, 0, 2)) {
    if (!asked || uptime() > deadline)
      throw Error(fmt::format("systemd has made no scope for the job. See: journalctl{} -u {}.scope",
                              geteuid() == 0 ? "" : " --user", name_));
  }
}

void JobCgroup::confine(pid_t command, const Inventory& inventory, const Selection& gpus) const {
  if (maker_ == Maker::scheduler) return require_others_hidden(inventory, gpus);
  const Limits wanted = stays_inside_ ? Limits{} : limits(inventory, gpus);
  if (maker_ == Maker::systemd) start_scope(command, wanted);
  try {
    fence(own_cgroup_of(command, "devices"), allowing(container_nodes(as_fenced(inventory), gpus), inventory));
  } catch (const SystemError& error) {
    // A scheduler may attach its filter in a way that allows no other below it, not even root's.
    if (!stays_inside_ || error.number() != EPERM) throw;
    require_others_hidden(inventory, gpus);
  }
  apply_limits(command, wanted);
}

void JobCgroup::remove() const {
  if (path_.empty()) return;
  remove_tree(path_);
  // podman's helpers take a moment to tidy up after a container, which the job should not have to wait for.
  if (!exists(path_) || fork() != 0) return;
  for (int tries = 0; tries < 50 && exists(path_); ++tries) {
    usleep(100000);
    remove_tree(path_);
  }
  _exit(0);
}

bool is_in_a_jobs_cgroup() { return read_proc(getpid(), "cgroup").value_or("").find(name_prefix) != std::string::npos; }

}  // namespace gpuslot
