#include "sys/installed.hpp"

#include <array>
#include <climits>

#include "sys/error.hpp"
#include "sys/file.hpp"

namespace gpuslot {
namespace {

/// It may have been replaced by an upgrade since it started, and then has " (deleted)" after its name.
std::string own_program() {
  std::array<char, PATH_MAX> path{};
  check(readlink("/proc/self/exe", path.data(), path.size() - 1), "read", "/proc/self/exe");
  return path.data();
}

std::string installed(const std::string& relative_to_us) {
  const std::string path = fmt::format("{}/{}", dirname(own_program()), relative_to_us);
  const auto resolved = real_path(path);
  if (!resolved) throw Error(quote(path) + " is missing", "install gpuslot with cmake --install, and run that copy");
  return *resolved;
}

}  // namespace

std::string installed_data(const std::string& name) { return installed(GPUSLOT_BIN_TO_DATA "/" + name); }

std::string installed_helper(const std::string& name) {
  const bool is_helper = basename(own_program()).starts_with("gpuslot-");
  return installed(is_helper ? name : GPUSLOT_BIN_TO_LIBEXEC "/" + name);
}

}  // namespace gpuslot
