#include "sys/lock.hpp"

#include <sys/file.h>
#include <sys/sysmacros.h>
#include <sys/time.h>

#include "sys/file.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// Locks have no timeout, so an alarm interrupts the call. The alarm repeats in case the first comes too early.
bool call_within(Duration timeout, const std::function<bool()>& call) {
  struct sigaction interrupt {};
  struct sigaction previous {};
  interrupt.sa_handler = [](int) {};
  sigaction(SIGALRM, &interrupt, &previous);
  const sigset_t only_alarm = signal_set({SIGALRM});
  sigset_t mask;
  sigprocmask(SIG_UNBLOCK, &only_alarm, &mask);
  const itimerval alarm{{0, 10000}, {timeout.count() / 1000, timeout.count() % 1000 * 1000 + 1}};
  setitimer(ITIMER_REAL, &alarm, nullptr);
  const bool done = call();
  const itimerval off{};
  setitimer(ITIMER_REAL, &off, nullptr);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  sigaction(SIGALRM, &previous, nullptr);
  return done;
}

struct flock byte_range(int type, off_t offset) {
  return {.l_type = static_cast<short>(type), .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

}  // namespace

FileLock::FileLock(std::function<bool(Step)> call, Duration timeout) : call_(std::move(call)) {
  const sigset_t stops = signal_set({SIGTSTP, SIGTTIN, SIGTTOU});
  sigprocmask(SIG_BLOCK, &stops, &earlier_mask_);
  held_ = call_(Step::try_lock) || (timeout > Duration(0) && call_within(timeout, [&] { return call_(Step::lock); }));
}

FileLock::~FileLock() {
  if (held_) call_(Step::unlock);
  sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

FileLock FileLock::whole(const Fd& file, Duration timeout) {
  const auto call = [raw = file.get()](Step step) {
    return ::flock(raw, step == Step::unlock ? LOCK_UN : step == Step::lock ? LOCK_EX : LOCK_EX | LOCK_NB) == 0;
  };
  return {call, timeout};
}

FileLock FileLock::byte(const Fd& file, off_t offset, Mode mode, Duration timeout) {
  const auto call = [raw = file.get(), offset, mode](Step step) {
    struct flock range = byte_range(step == Step::unlock ? F_UNLCK : mode == Mode::shared ? F_RDLCK : F_WRLCK, offset);
    return fcntl(raw, step == Step::lock ? F_SETLKW : F_SETLK, &range) == 0;
  };
  return {call, file ? timeout : Duration(0)};
}

std::optional<pid_t> byte_lock_holder(const Fd& file, off_t offset) {
  struct flock range = byte_range(F_WRLCK, offset);
  if (fcntl(file.get(), F_GETLK, &range) < 0 || range.l_type == F_UNLCK) return std::nullopt;
  return range.l_pid;
}

std::optional<pid_t> flock_holder(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) < 0) return std::nullopt;
  const std::string inode = fmt::format("{:02x}:{:02x}:{}", major(status.st_dev), minor(status.st_dev), status.st_ino);
  for (const auto& line : split(read_attribute("/proc/locks").value_or(""), '\n')) {
    // "3: FLOCK  ADVISORY  WRITE 4711 00:1a:567 0 EOF". One that only waits has "->" after the number.
    Strings words = split(line, ' ');
    std::erase(words, "");
    if (words.size() > 5 && words[1] == "FLOCK" && words[5] == inode) return parse_number<pid_t>(words[4]);
  }
  return std::nullopt;
}

}  // namespace gpuslot
