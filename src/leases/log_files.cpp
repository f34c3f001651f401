#include "leases/log_files.hpp"

#include <sys/statvfs.h>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t turnover_size = 2 * mebibyte;
constexpr std::size_t reserve_step = std::size_t{128} << 10;
constexpr Duration lock_timeout(100);
constexpr int lock_attempts = 30;

// Two bytes of the lease lock's file serve as locks. Any reader could keep a lock on the log itself.
constexpr off_t appending_byte = 0;  ///< shared by those who append, and exclusive while the lines move
constexpr off_t turning_byte = 1;    ///< held by the one process that turns the log over

std::size_t size_of(const Fd& file) { return static_cast<std::size_t>(stat_of(file).st_size); }

/// Any member of the group can write these files, so only their ends are read, whatever their size.
std::string read_from(const Fd& file, std::size_t start = 0) {
  return read_end(file, start, 8 * turnover_size, paths::history);
}

std::string read_if_there(const char* path) { return exists(path) ? read_from(open_path(path, O_RDONLY)) : ""; }

/// A turnover that was cut short leaves the older file as a copy of the newer, or of its start.
std::string join_files(std::string older, std::string newer) {
  if (!newer.empty() && (newer.starts_with(older) || older.starts_with(newer))) {
    return older.size() > newer.size() ? std::move(older) : std::move(newer);
  }
  return older.append(older.ends_with('\n') ? "" : "\n").append(newer);
}

void append(const Fd& log, std::string_view lines) {
  const std::size_t size = size_of(log);
  char last = '\n';
  const bool cut_short = size > 0 && pread(log.get(), &last, 1, static_cast<off_t>(size - 1)) == 1 && last != '\n';
  write_all(log.get(), fmt::format("{}{}", cut_short ? "\n" : "", lines), paths::history);
  if (size == 0 || size / reserve_step != (size + lines.size()) / reserve_step) reserve_log_space(log);
}

bool is_held_by_paused(const Fd& locks) {
  const auto pid = byte_lock_holder(locks, appending_byte);
  return pid && (is_stopped(*pid) || is_frozen(*pid));
}

bool has_room_for_copy(const Fd& old, std::size_t size) {
  struct statvfs disk {};
  check(fstatvfs(old.get(), &disk), "statvfs", paths::old_history);
  return std::uint64_t{disk.f_bavail} * disk.f_frsize + size_of(old) >= size + 2 * reserve_step;
}

/// Where it cannot be done safely now, it is left to a later call, and the log grows meanwhile.
void turn_over(const Fd& log, const Fd& locks, const Summarizer& summarize) {
  const FileLock turning = FileLock::byte(locks, turning_byte, FileLock::Mode::exclusive, Duration(0));
  const Fd old = open_path(paths::old_history, O_RDWR | O_NOFOLLOW);
  if (!turning || is_held_by_paused(locks) || !has_room_for_copy(old, size_of(log))) return;

  std::size_t seen = size_of(log);
  const std::string text = read_from(log);
  if (size_of(log) != seen || !text.ends_with('\n') || text.size() <= turnover_size) return;
  summarize(join_files(read_from(old), text));

  const FileLock appending = FileLock::byte(locks, appending_byte, FileLock::Mode::exclusive, lock_timeout);
  if (!appending || size_of(log) < seen) return;
  const std::string added = read_from(log, seen);
  const std::string summary = summarize(added);
  seen += added.size();
  // With the summary at the end of both files, the totals are right at whichever step this is cut short.
  append(log, summary);
  check(ftruncate(old.get(), 0), "truncate", paths::old_history);
  write_all(old.get(), fmt::format("{}{}{}", text, added, summary), paths::old_history);
  // If we were stopped meanwhile, others have appended without the lock.
  std::string late = read_from(log, seen);
  if (const std::size_t at = late.find(summary); at != std::string::npos) late.erase(at, summary.size());
  check(ftruncate(log.get(), 0), "truncate", paths::history);
  append(log, summary + late);
}

}  // namespace

std::string read_log_text() {
  for (int attempts = 5;;) {
    const FileVersion before = version_of(paths::old_history);
    std::string newer = read_if_there(paths::history);
    std::string older = read_if_there(paths::old_history);
    if (version_of(paths::old_history) == before || --attempts == 0)
      return join_files(std::move(older), std::move(newer));
  }
}

bool append_to_log(std::string_view line, const Summarizer& summarize) {
  const Fd log(open(paths::history, O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC));
  if (!log) return false;
  const Fd locks(open(paths::lease_lock, O_RDWR | O_CLOEXEC));
  for (int attempt = 1;; ++attempt) {
    const FileLock appending = FileLock::byte(locks, appending_byte, FileLock::Mode::shared, lock_timeout);
    if (!appending && attempt < lock_attempts && !is_held_by_paused(locks)) continue;
    append(log, line);
    break;
  }
  if (size_of(log) > turnover_size) turn_over(log, locks, summarize);
  return true;
}

void reserve_log_space(const Fd& log) {
  fallocate(log.get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(size_of(log)), 2 * reserve_step);
}

}  // namespace gpuslot
