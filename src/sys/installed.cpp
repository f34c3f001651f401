#include "sys/installed.hpp"

#include <array>
#include <climits>

#include "sys/error.hpp"
#include "sys/file.hpp"

namespace gpuslot {
namespace {

std::string installed(const std::string& relative_to_us) {
  const std::string path = fmt::format("{}/{}", dirname(own_program()), relative_to_us);
  const auto resolved = real_path(path);
  if (!resolved) throw Error(quote(path) + " is missing", "install gpuslot with cmake --install, and run that copy");
  return *resolved;
}

}  // namespace

std::string own_program() {
  std::array<char, PATH_MAX> buffer{};
  check(readlink("/proc/self/exe", buffer.data(), buffer.size() - 1), "read", "/proc/self/exe");
  // The kernel appends " (deleted)" if an upgrade has replaced the program since it started.
  const std::string path = buffer.data();
  return path.substr(0, path.rfind(" (deleted)"));
}

std::string installed_command() { return installed(GPUSLOT_LIBEXEC_TO_BIN "/gpuslot"); }

std::string installed_data(const std::string& name) { return installed(GPUSLOT_BIN_TO_DATA "/" + name); }

std::string installed_helper(const std::string& name) {
  const bool is_helper = basename(own_program()).starts_with("gpuslot-");
  return installed(is_helper ? name : GPUSLOT_BIN_TO_LIBEXEC "/" + name);
}

}  // namespace gpuslot
