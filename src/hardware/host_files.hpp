#pragma once

#include <map>
#include <optional>
#include <string>

#include "sys/device.hpp"

namespace gpuslot {

/// A host's files, as discovery and the inventory read them. All paths are absolute.
class HostFiles {
 public:
  virtual ~HostFiles() = default;
  /// Returns a file's trimmed text, or nullopt if the file cannot be read.
  [[nodiscard]] virtual std::optional<std::string> read(const std::string& path) const = 0;
  /// Returns a file's exact bytes, or nullopt if the file does not exist. Any other failure throws.
  [[nodiscard]] virtual std::optional<std::string> read_whole(const std::string& path, std::size_t limit) const = 0;
  [[nodiscard]] virtual Strings list(const std::string& directory) const = 0;
  /// Returns the path with every link followed, or nullopt if the path does not exist.
  [[nodiscard]] virtual std::optional<std::string> resolve(const std::string& path) const = 0;
  /// Returns the number of a character device, without opening the device.
  [[nodiscard]] virtual std::optional<DeviceNumber> device(const std::string& path) const = 0;
  /// Returns the inode of a link itself, or 0 if it is not known. In sysfs, a link that is made again gets a new inode.
  [[nodiscard]] virtual std::uint64_t link_inode(const std::string& /*path*/) const { return 0; }
  /// Returns the decimal number in a file, or 0 if there is none.
  [[nodiscard]] std::uint64_t number(const std::string& path) const {
    return parse_number<std::uint64_t>(read(path).value_or("")).value_or(0);
  }
};

class LiveFiles final : public HostFiles {
 public:
  [[nodiscard]] std::optional<std::string> read(const std::string& path) const override;
  [[nodiscard]] std::optional<std::string> read_whole(const std::string& path, std::size_t limit) const override;
  [[nodiscard]] Strings list(const std::string& directory) const override;
  [[nodiscard]] std::optional<std::string> resolve(const std::string& path) const override;
  [[nodiscard]] std::optional<DeviceNumber> device(const std::string& path) const override;
  [[nodiscard]] std::uint64_t link_inode(const std::string& path) const override;
};

/// A tree in memory, as a snapshot holds it. Directories are implied, and a link's target is absolute and resolved.
/// A device is a file that holds its number.
class CapturedFiles final : public HostFiles {
 public:
  std::map<std::string, std::string> files;
  std::map<std::string, std::string> links;

  [[nodiscard]] std::optional<std::string> read(const std::string& path) const override;
  [[nodiscard]] std::optional<std::string> read_whole(const std::string& path, std::size_t limit) const override;
  [[nodiscard]] Strings list(const std::string& directory) const override;
  [[nodiscard]] std::optional<std::string> resolve(const std::string& path) const override;
  [[nodiscard]] std::optional<DeviceNumber> device(const std::string& path) const override;

 private:
  [[nodiscard]] std::string follow(const std::string& path) const;
};

}  // namespace gpuslot
