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
constexpr Duration lock_timeout = std::chrono::seconds(3);

std::size_t size_of(const Fd& file) { return static_cast<std::size_t>(stat_of(file).st_size); }

std::string read_from(const Fd& file) { return read_end(file, 0, 8 * turnover_size, paths::history); }

std::string read_if_there(const char* path) { return exists(path) ? read_from(open_path(path, O_RDONLY)) : ""; }

/// Joins the texts of the two files. A turnover that was cut short leaves the older file as a copy of the newer, or of
/// its start, and then only the longer text is returned.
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

bool has_room_for_copy(const Fd& old, std::size_t size) {
  struct statvfs disk {};
  check(fstatvfs(old.get(), &disk), "statvfs", paths::old_history);
  return std::uint64_t{disk.f_bavail} * disk.f_frsize + size_of(old) >= size + 2 * reserve_step;
}

/// Moves the log's lines to the older file. They are copied and not renamed, so that the newer file keeps the space
/// that was set aside for it. If the disk has no room for the copy, the turnover is left to a later call, and the log
/// grows meanwhile.
void turn_over(const Fd& log, const Summarizer& summarize) {
  const Fd old = open_path(paths::old_history, O_RDWR | O_NOFOLLOW);
  if (!has_room_for_copy(old, size_of(log))) return;
  const std::string text = read_from(log);
  const std::string summary = summarize(join_files(read_from(old), text));
  // With the summary at the end of both files, the totals are right at whichever step the turnover is cut short.
  append(log, summary);
  check(ftruncate(old.get(), 0), "truncate", paths::old_history);
  write_all(old.get(), text + summary, paths::old_history);
  // If this process was stopped meanwhile, others have appended lines without the lock.
  std::string late = read_end(log, text.size(), turnover_size, paths::history);
  if (const std::size_t at = late.find(summary); at != std::string::npos) late.erase(at, summary.size());
  check(ftruncate(log.get(), 0), "truncate", paths::history);
  append(log, summary + late);
}

}  // namespace

std::string read_log_text() {
  // A turnover between the two reads changes the older file, and both are then read again.
  for (int attempts_left = 5;; --attempts_left) {
    const FileVersion before = version_of(paths::old_history);
    std::string newer = read_if_there(paths::history);
    std::string older = read_if_there(paths::old_history);
    if (version_of(paths::old_history) == before || attempts_left == 1)
      return join_files(std::move(older), std::move(newer));
  }
}

std::string read_end_of_log() {
  if (!exists(paths::history)) return "";
  return read_end(open_path(paths::history, O_RDONLY), 0, std::size_t{32} << 10, paths::history);
}

void with_log_lock(const std::function<void(bool has_lock)>& action) {
  const Fd file = open_path(paths::log_lock, O_RDWR | O_CREAT, 0600);
  const FileLock lock(file, lock_timeout);
  action(static_cast<bool>(lock));
}

void append_to_log(std::string_view line, bool has_lock, const Summarizer& summarize) {
  const Fd log = open_path(paths::history, O_RDWR | O_APPEND | O_NOFOLLOW);
  append(log, line);
  if (has_lock && size_of(log) > turnover_size) turn_over(log, summarize);
}

void reserve_log_space(const Fd& log) {
  fallocate(log.get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(size_of(log)), 2 * reserve_step);
}

}  // namespace gpuslot
