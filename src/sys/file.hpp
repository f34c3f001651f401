#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <functional>
#include <optional>
#include <string>

#include "sys/fd.hpp"
#include "sys/text.hpp"

namespace gpuslot {

constexpr std::size_t mebibyte = 1 << 20;

/// Opens a file, always close-on-exec. Throws on failure.
Fd open_at(int directory, const std::string& path, int flags, mode_t mode = 0);
inline Fd open_path(const std::string& path, int flags, mode_t mode = 0) {
  return open_at(AT_FDCWD, path, flags, mode);
}
struct stat stat_of(const Fd& file);
std::optional<uid_t> owner_of(const std::string& path);
bool exists(const std::string& path);
/// Returns the errno that opening the path to read and write would give, or 0. A device cgroup gives EPERM. Nothing is
/// opened, so no device is woken.
int access_error(const std::string& path);
std::optional<std::string> real_path(const std::string& path);
std::string dirname(const std::string& path);
std::string basename(const std::string& path);

/// Reads a file to its end, and throws if it has more than `limit` bytes. `name` stands for the file in error messages.
std::string read_all(int file, std::string_view name, std::size_t limit);
/// Reads a file from offset `start` on, but at most its last `limit` bytes. This suits a file that others can make as
/// large as they like.
std::string read_end(const Fd& file, std::size_t start, std::size_t limit, std::string_view name);

/// Reads a whole file. Returns nullopt if the file does not exist. Any other failure throws, and so does a link to a
/// missing target.
std::optional<std::string> read_file(const std::string& path, std::size_t limit);
/// Reads a procfs, sysfs or cgroup file and trims the text. Returns nullopt on any failure, since such files can vanish
/// while they are read.
std::optional<std::string> read_attribute(const std::string& path, int directory = AT_FDCWD);
/// Returns the sorted names in a directory, or an empty list if the directory cannot be read.
Strings list_directory(const std::string& path);
/// Returns the sorted names in an open directory. Throws on failure.
Strings list_directory(const Fd& directory);
Strings list_unsorted(const Fd& directory);
void for_each_name(const Fd& directory, const std::function<void(std::string_view)>& visit);

void write_all(int file, std::string_view text, std::string_view name);
void write_attribute(int directory, const std::string& name, std::string_view text);

/// The next text of a file, written to a temporary file beside it with mode 0644, and synced. The destructor removes a
/// draft that was not committed.
class Draft {
 public:
  Draft(std::string path, std::string_view text);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();
  /// Replaces the file by rename, which needs no free space. A file that already has the text is left alone.
  void commit();

 private:
  std::string path_;
  std::string draft_;
};

inline void replace_file(const std::string& path, std::string_view text) { Draft(path, text).commit(); }
/// Removes the drafts that killed writers have left in a folder. A draft of the last hour may still have its writer.
void remove_old_drafts(const std::string& folder);
/// Replaces a file as replace_file does, but also works on a full disk as long as the text stays within `room` bytes.
/// The text goes into blocks that were set aside in PATH.reserve, and the replaced file's blocks become the next
/// reserve. Only one process may write the file at a time.
void replace_from_reserve(const std::string& path, std::string text, std::size_t room = std::size_t{32} << 10);
/// Makes a directory and its parents, which get mode 0755 whatever the umask.
void make_directories(const std::string& path);
/// Removes a file, and returns whether it was there. Any other failure throws.
bool remove_file(const std::string& path);

/// A value that changes whenever a file is replaced or written.
struct FileVersion {
  ino_t inode = 0;
  off_t size = 0;
  std::int64_t changed_ns = 0;

  bool operator==(const FileVersion&) const = default;
};
FileVersion version_of(const char* path);

/// Returns a path through which an open file can be opened again or linked.
inline std::string path_of(const Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

/// Returns 32 random hex digits.
std::string random_id();

}  // namespace gpuslot
