#include "hardware/host_files.hpp"

#include <sys/sysmacros.h>

#include <set>

#include "sys/file.hpp"

namespace gpuslot {

std::optional<std::string> LiveFiles::read(const std::string& path) const { return read_attribute(path); }

std::optional<std::string> LiveFiles::read_whole(const std::string& path, std::size_t limit) const {
  return read_file(path, limit);
}

Strings LiveFiles::list(const std::string& directory) const { return list_directory(directory); }

std::optional<std::string> LiveFiles::resolve(const std::string& path) const { return real_path(path); }

std::optional<DeviceNumber> LiveFiles::device(const std::string& path) const {
  struct stat status {};
  if (stat(path.c_str(), &status) < 0 || !S_ISCHR(status.st_mode)) return std::nullopt;
  return DeviceNumber{major(status.st_rdev), minor(status.st_rdev)};
}

std::uint64_t LiveFiles::link_inode(const std::string& path) const {
  struct stat status {};
  return lstat(path.c_str(), &status) < 0 ? 0 : status.st_ino;
}

std::optional<DeviceNumber> CapturedFiles::device(const std::string& path) const {
  return DeviceNumber::parse(read(path).value_or(""));
}

std::string CapturedFiles::follow(const std::string& path) const {
  std::string reached;
  for (const auto& name : split(path, '/')) {
    if (name.empty()) continue;
    reached += "/" + name;
    if (const auto link = links.find(reached); link != links.end()) reached = link->second;
  }
  return reached;
}

std::optional<std::string> CapturedFiles::read(const std::string& path) const {
  const auto text = read_whole(path, 0);
  if (!text) return std::nullopt;
  return std::string(trim(*text));
}

std::optional<std::string> CapturedFiles::read_whole(const std::string& path, std::size_t /*limit*/) const {
  const auto file = files.find(follow(path));
  if (file == files.end()) return std::nullopt;
  return file->second;
}

Strings CapturedFiles::list(const std::string& directory) const {
  const std::string prefix = follow(directory) + "/";
  std::set<std::string> names;
  for (const auto* entries : {&files, &links}) {
    for (auto entry = entries->lower_bound(prefix); entry != entries->end() && entry->first.starts_with(prefix);
         ++entry) {
      const std::string rest = entry->first.substr(prefix.size());
      names.insert(rest.substr(0, rest.find('/')));
    }
  }
  return {names.begin(), names.end()};
}

std::optional<std::string> CapturedFiles::resolve(const std::string& path) const {
  std::string reached = follow(path);
  const bool is_link = links.contains(fmt::format("{}/{}", follow(dirname(path)), basename(path)));
  if (!is_link && !files.contains(reached) && list(reached).empty()) return std::nullopt;
  return reached;
}

}  // namespace gpuslot
