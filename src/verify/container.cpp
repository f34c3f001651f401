#include "verify/container.hpp"

#include <grp.h>
#include <pwd.h>
#include <sys/xattr.h>

#include <filesystem>

#include "leases/table.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"
#include "verify/inspect.hpp"

namespace gpuslot {
namespace {

constexpr Duration patience = std::chrono::seconds(20);

/// Gives the calling child process the ids, groups and environment that `user` has after a login. Does nothing for
/// root.
void become(const Account& user) {
  if (user.uid == 0) return;
  check(initgroups(user.name.c_str(), user.gid), "take the groups of", user.name);
  check(setgid(user.gid), "setgid");
  check(setuid(user.uid), "setuid");
  check(chdir("/"), "chdir");
  clearenv();
  const Variables variables{{"HOME", user.home},
                            {"USER", user.name},
                            {"PATH", "/usr/local/bin:/usr/bin:/bin"},
                            {"XDG_RUNTIME_DIR", fmt::format("/run/user/{}", user.uid)}};
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

std::string run_to_its_end(const std::function<int()>& body) {
  ChildResult result = Child([&](const Channel& /*parent*/) { return body(); }).finish(uptime() + patience);
  if (result.status != 0)
    throw Error(fmt::format("the container's root cannot be made: {}", trim(result.output + result.error)));
  return std::move(result.output);
}

}  // namespace

Account Account::named(const std::string& name) {
  const passwd* entry = getpwnam(name.c_str());
  if (entry == nullptr)
    throw Error(fmt::format("there is no user {}", quote(name)), "give --user the name of a worker account",
                Exit::usage);
  return {name, entry->pw_uid, entry->pw_gid, entry->pw_dir};
}

ContainerRoot::ContainerRoot(Account user, const Strings& vendors)
    : user_(std::move(user)), directory_("/var/tmp/gpuslot-verify." + random_id()) {
  Strings words = vendors;
  words.emplace_back("libraries");
  Strings libraries = split(run_to_its_end([&] { return inspect(words); }), '\n');
  std::erase_if(libraries, [](const std::string& line) { return !line.starts_with('/'); });
  for (const auto& library : libraries) add_once(library_directories_, dirname(library));
  try {
    run_to_its_end([&] {
      fill(libraries);
      return 0;
    });
  } catch (const Error&) {
    remove();
    throw;
  }
}

ContainerRoot::~ContainerRoot() { remove(); }

void ContainerRoot::fill(const Strings& libraries) const {
  // The program is opened before root's rights are dropped, as it may be in a directory that only root can enter.
  const Fd program = open_path("/proc/self/exe", O_RDONLY);
  become(user_);
  umask(022);
  check(mkdir(directory_.c_str(), 0755), "make", directory_);
  // Files that are made in the directory inherit this label. Without SELinux the label has no effect.
  constexpr std::string_view label = "system_u:object_r:container_file_t:s0";
  setxattr(directory_.c_str(), "security.selinux", label.data(), label.size(), 0);
  const auto copy = [&](const Fd& from, const std::string& path) {
    const std::string to = directory_ + std::filesystem::path(path).lexically_normal().string();
    make_directories(dirname(to));
    write_all(open_path(to, O_WRONLY | O_CREAT | O_TRUNC, 0755).get(), read_all(from.get(), path, 1024 * mebibyte), to);
  };
  copy(program, "/gpuslot");
  // A vendor's hook adds its libraries to the linker's cache, but skips an image that has no cache. So the root gets an
  // empty one.
  copy(open_path("/dev/null", O_RDONLY), "/etc/ld.so.cache");
  for (const auto& library : libraries) copy(open_path(library, O_RDONLY), library);
}

void ContainerRoot::remove() const {
  Child remover([&](const Channel& /*parent*/) {
    become(user_);
    std::filesystem::remove_all(directory_);
    return 0;
  });
  if (remover.finish(uptime() + patience).status != 0)
    warn(fmt::format("warning: {} could not be removed", quote(directory_)));
}

void ContainerRoot::run(const std::string& device, const std::string& job, const Strings& words) const {
  become(user_);
  Strings command{"podman",
                  "run",
                  "--rm",
                  "--network=none",
                  "--timeout=20",
                  "--device=" + device,
                  fmt::format("--annotation={}={}", job_annotation, job),
                  "--env=LD_LIBRARY_PATH=" + join(library_directories_, ":"),
                  "--rootfs",
                  directory_,
                  "/gpuslot"};
  command.insert(command.end(), words.begin(), words.end());
  execute(command);
}

}  // namespace gpuslot
