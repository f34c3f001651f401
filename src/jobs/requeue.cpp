#include "jobs/requeue.hpp"

#include <sys/ioctl.h>

#include "sys/file.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

bool is_input_piped() {
  struct stat status {};
  return fstat(STDIN_FILENO, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

bool has_piped_input() {
  int bytes = 0;
  return is_input_piped() && ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

}  // namespace

Requeuer::Requeuer() : input_position_(lseek(STDIN_FILENO, 0, SEEK_CUR)), had_piped_input_(has_piped_input()) {
  sigprocmask(SIG_BLOCK, nullptr, &signal_mask_);
}

// Many CI runners give a command a pipe that they never write to, so a pipe alone is no obstacle.
bool Requeuer::rewind_input() const {
  if (input_position_ >= 0) return lseek(STDIN_FILENO, input_position_, SEEK_SET) >= 0;
  return !had_piped_input_ && !has_piped_input();
}

bool Requeuer::prepare_next_attempt(Job& job, const JobEnd& end) {
  if (!end.aftermath.is_requeued || end.was_asked_to_end || requeues_ == most_requeues) return false;
  if (!rewind_input()) {
    warn("the job is not queued again, as its input came through a pipe. Fix: give it a file, with < FILE");
    return false;
  }
  ++requeues_;
  warn(fmt::format("the failure was the host's, so the job is queued again, for attempt {} of {}", requeues_ + 1,
                   most_requeues + 1));
  request::Ask& ask = job.request;
  ask.follows = ask.id;
  ask.id = ask.id.substr(0, lasting_id_length) + random_id().substr(lasting_id_length);
  ask.gives_back = false;
  ask.goes_first = false;
  ask.after.clear();
  ask.may_requeue = requeues_ < most_requeues;
  sigprocmask(SIG_SETMASK, &signal_mask_, nullptr);
  return true;
}

}  // namespace gpuslot
