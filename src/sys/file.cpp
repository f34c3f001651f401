#include "sys/file.hpp"

#include <dirent.h>
#include <sys/random.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "sys/error.hpp"

namespace gpuslot {
namespace {

constexpr std::string_view draft_suffix = ".tmp";

/// Reads until the end of the file, or until just past `limit` bytes. On failure, returns nullopt and leaves errno set.
std::optional<std::string> read_up_to(int file, std::size_t limit) {
  std::string text;
  std::array<char, 16384> buffer;
  while (text.size() <= limit) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file, buffer.data(), buffer.size()));
    if (count < 0) return std::nullopt;
    if (count == 0) break;
    text.append(buffer.data(), static_cast<std::size_t>(count));
  }
  return text;
}

bool visit_names(const Fd& directory, const std::function<void(std::string_view)>& visit) {
  if (lseek(directory.get(), 0, SEEK_SET) < 0) return false;
  alignas(dirent64) std::array<char, 16384> buffer;
  while (const ssize_t count = getdents64(directory.get(), buffer.data(), buffer.size())) {
    if (count < 0) return false;
    for (ssize_t offset = 0; offset < count;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + offset);
      if (const std::string_view name = entry->d_name; name != "." && name != "..") visit(name);
      offset += entry->d_reclen;
    }
  }
  return true;
}

std::optional<Strings> names_in(const Fd& directory) {
  Strings names;
  if (!visit_names(directory, [&](std::string_view name) { names.emplace_back(name); })) return std::nullopt;
  return names;
}

Strings in_order_of_name(Strings names) {
  std::ranges::sort(names);
  return names;
}

/// Throws if `path` is absent because it, or one of its parents, is a link to something that does not exist.
void refuse_dangling_link(std::string path) {
  struct stat status {};
  while (lstat(path.c_str(), &status) < 0 && path != dirname(path)) path = dirname(path);
  if (!S_ISLNK(status.st_mode) || exists(path)) return;
  std::array<char, PATH_MAX> target{};
  check(readlink(path.c_str(), target.data(), target.size() - 1), "read the link", path);
  throw Error(fmt::format("'{}' is a link to '{}', which does not exist", path, target.data()),
              "restore that file, or remove the link");
}

/// Makes a rename last through a power cut. The rename has taken effect by then, so a failure is only noted.
void sync_folder_of(const std::string& path) {
  const std::string folder = dirname(path);
  attempt("sync a folder", [&] { check(fsync(open_path(folder, O_RDONLY | O_DIRECTORY).get()), "sync", folder); });
}

}  // namespace

Fd open_at(int directory, const std::string& path, int flags, mode_t mode) {
  return Fd(check(openat(directory, path.c_str(), flags | O_CLOEXEC, mode), "open", path));
}

struct stat stat_of(const Fd& file) {
  struct stat status {};
  check(fstat(file.get(), &status), "fstat");
  return status;
}

std::optional<uid_t> owner_of(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? std::optional(status.st_uid) : std::nullopt;
}

// A device cgroup makes even access(F_OK) fail, with EPERM, for a node that the cgroup denies.
bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0 || errno == EPERM; }

int access_error(const std::string& path) { return access(path.c_str(), R_OK | W_OK) < 0 ? errno : 0; }

std::optional<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> buffer;
  if (realpath(path.c_str(), buffer.data()) == nullptr) return std::nullopt;
  return buffer.data();
}

std::string dirname(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<std::size_t>(slash, 1));
}

std::string basename(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string read_all(int file, std::string_view name, std::size_t limit) {
  auto text = read_up_to(file, limit);
  if (!text) fail_errno("read", name);
  if (text->size() > limit) {
    throw Error(fmt::format("'{}' is larger than the limit of {} KiB", name, limit >> 10));
  }
  return std::move(*text);
}

std::string read_end(const Fd& file, std::size_t start, std::size_t limit, std::string_view name) {
  const auto size = static_cast<std::size_t>(stat_of(file).st_size);
  std::string text(std::min(size - std::min(size, start), limit), '\0');
  const ssize_t length = pread(file.get(), text.data(), text.size(), static_cast<off_t>(size - text.size()));
  text.resize(static_cast<std::size_t>(check(length, "read", name)));
  return text;
}

std::optional<std::string> read_file(const std::string& path, std::size_t limit) {
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file && errno == ENOENT) {
    refuse_dangling_link(path);
    return std::nullopt;
  }
  check(file.get(), "open", path);
  if (S_ISFIFO(stat_of(file).st_mode))
    throw Error(fmt::format("'{}' is a pipe, not a file", path), "save it as a file first");
  return read_all(file.get(), path, limit);
}

std::optional<std::string> read_attribute(const std::string& path, int directory) {
  const Fd file(openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC));
  const auto text = file ? read_up_to(file.get(), 16 * mebibyte) : std::nullopt;
  if (!text) return std::nullopt;
  return std::string(trim(*text));
}

Strings list_directory(const std::string& path) {
  const Fd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return directory ? in_order_of_name(names_in(directory).value_or(Strings{})) : Strings{};
}

Strings list_directory(const Fd& directory) { return in_order_of_name(list_unsorted(directory)); }

Strings list_unsorted(const Fd& directory) {
  Strings names;
  for_each_name(directory, [&](std::string_view name) { names.emplace_back(name); });
  return names;
}

void for_each_name(const Fd& directory, const std::function<void(std::string_view)>& visit) {
  if (!visit_names(directory, visit)) fail_errno("list a folder");
}

void write_all(int file, std::string_view text, std::string_view name) {
  while (!text.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file, text.data(), text.size()));
    text.remove_prefix(static_cast<std::size_t>(check(count, "write", name)));
  }
}

void write_attribute(int directory, const std::string& name, std::string_view text) {
  write_all(open_at(directory, name, O_WRONLY).get(), text, name);
}

Draft::Draft(std::string path, std::string_view text) : path_(std::move(path)) {
  if (const Fd old(open(path_.c_str(), O_RDONLY | O_CLOEXEC)); old && read_up_to(old.get(), text.size()) == text)
    return;
  // Container engines load every *.json and *.yaml in their directories, so a half-written file needs another ending.
  draft_ = fmt::format("{}.{:.8}{}", path_, random_id(), draft_suffix);
  const Fd file(check(open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644), "write", path_));
  try {
    check(fchmod(file.get(), 0644), "chmod", path_);
    write_all(file.get(), text, path_);
    check(fsync(file.get()), "sync", path_);
  } catch (const Error&) {
    unlink(draft_.c_str());
    throw;
  }
}

Draft::~Draft() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void Draft::commit() {
  if (draft_.empty()) return;
  check(rename(draft_.c_str(), path_.c_str()), "replace", path_);
  draft_.clear();
  sync_folder_of(path_);
}

void remove_old_drafts(const std::string& folder) {
  const time_t an_hour_ago = time(nullptr) - 3600;
  for (const std::string& name : list_directory(folder)) {
    if (!name.ends_with(draft_suffix)) continue;
    const std::string path = fmt::format("{}/{}", folder, name);
    struct stat status {};
    if (lstat(path.c_str(), &status) == 0 && status.st_mtime < an_hour_ago) remove_file(path);
  }
}

bool remove_file(const std::string& path) {
  if (unlink(path.c_str()) == 0) return true;
  if (errno != ENOENT && errno != ENOTDIR) fail_errno("remove", path);
  return false;
}

void replace_from_reserve(const std::string& path, std::string text, std::size_t room) {
  const std::string reserve = path + ".reserve";
  if (const Fd old(open(path.c_str(), O_RDONLY | O_CLOEXEC)); !old || read_up_to(old.get(), text.size()) != text) {
    const Fd file = open_path(reserve, O_WRONLY | O_CREAT, 0644);
    // An interrupted writer may have left a longer text in the reserve. Truncating the file would give its blocks away,
    // so the new text is padded instead.
    text.resize(std::max(text.size(), static_cast<std::size_t>(stat_of(file).st_size)), ' ');
    write_all(file.get(), text, path);
    check(fchmod(file.get(), 0644), "chmod", path);
    check(fsync(file.get()), "sync", path);
    check(rename(reserve.c_str(), path.c_str()), "replace", path);
    sync_folder_of(path);
  }
  // Set blocks aside for the next change. If that fails, the next change needs free space.
  for (const std::string& each : {reserve, path}) {
    const Fd file(open(each.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    if (file && static_cast<std::size_t>(stat_of(file).st_blocks) * 512 < room)
      fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(room));
  }
}

FileVersion version_of(const char* path) {
  struct stat status {};
  if (stat(path, &status) < 0) return {};
  return {status.st_ino, status.st_size, std::int64_t{status.st_ctim.tv_sec} * 1000000000 + status.st_ctim.tv_nsec};
}

void make_directories(const std::string& path) {
  if (exists(path)) return;
  make_directories(dirname(path));
  if (mkdir(path.c_str(), 0755) < 0 && errno != EEXIST) fail_errno("make the folder", path);
  check(chmod(path.c_str(), 0755), "chmod", path);
}

std::string random_id() {
  std::array<std::uint64_t, 2> bits{};
  check(getrandom(bits.data(), sizeof bits, 0), "getrandom");
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

}  // namespace gpuslot
