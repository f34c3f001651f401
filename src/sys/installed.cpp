#include "sys/installed.hpp"

#include "sys/error.hpp"
#include "sys/file.hpp"

namespace gpuslot {
namespace {

std::string installed(const std::string& relative_to_bin) {
  const std::string path = fmt::format("{}/{}", dirname(real_path("/proc/self/exe").value_or("")), relative_to_bin);
  const auto resolved = real_path(path);
  if (!resolved) throw Error(quote(path) + " is missing", "install gpuslot with cmake --install, and run that copy");
  return *resolved;
}

}  // namespace

std::string installed_data(const std::string& name) { return installed(GPUSLOT_BIN_TO_DATA "/" + name); }

std::string installed_helper(const std::string& name) { return installed(GPUSLOT_BIN_TO_LIBEXEC "/" + name); }

}  // namespace gpuslot
