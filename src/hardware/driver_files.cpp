#include "hardware/driver_files.hpp"

#include "sys/lists.hpp"

namespace gpuslot {

std::string driver_mismatch(const HostFiles& host, const DriverFiles& files) {
  // gpuslot's own spec leaves out a file that was absent at `setup`, so the mismatch stands even if the file is back.
  if (!files.mismatch.empty()) return files.mismatch;
  for (const auto& path : files.needed) {
    if (!host.resolve(path)) return fmt::format("it names '{}', which does not exist", path);
  }
  const std::string running = files.version.empty() ? "" : host.read(files.version_file).value_or("");
  if (running.empty() || contains(split(running, ' '), files.version)) return "";
  return fmt::format("its libraries are for driver {}, but {} says that another is running", files.version,
                     files.version_file);
}

std::optional<Finding> container_obstacle(const HostFiles& host, const Gpu& gpu) {
  const std::string mismatch = gpu.driver_files ? driver_mismatch(host, *gpu.driver_files) : "";
  if (mismatch.empty()) return std::nullopt;
  return Finding{"its vendor's CDI spec is out of date: " + mismatch, gpu.driver_files->fix};
}

}  // namespace gpuslot
