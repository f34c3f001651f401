#include <sys/wait.h>

#include <csignal>

#include "jobs/commands.hpp"
#include "jobs/login.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Otherwise a typing error would show only after hours in the queue.
void require_program(const std::string& program) {
  const bool is_path = contains(program, '/');
  if (is_path ? access(program.c_str(), X_OK) == 0 : is_on_path(program)) return;
  const int cause = is_path ? errno : ENOENT;
  throw Error(errno_text("run", program, cause), cause == ENOENT ? Exit::not_found : Exit::not_executable);
}

struct OutputFile {
  Fd file;
  bool is_new = false;
};

/// It appends, so that jobs can share a file. It does not block, since a FIFO might never get a reader.
OutputFile open_output(const std::string& path, bool may_exist) {
  constexpr int flags = O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
  OutputFile output{Fd(open(path.c_str(), flags | O_CREAT | O_EXCL, 0666)), true};
  if (!output.file && errno == EEXIST && may_exist) output = {Fd(open(path.c_str(), flags | O_CREAT, 0666))};
  if (!output.file) throw Error(errno_text("write the job's output to", path), "name another file with --output");
  check(fcntl(output.file.get(), F_SETFL, O_APPEND), "fcntl", path);
  return output;
}

/// Until the job is accepted, an error goes to the caller, and the file keeps what it had.
int run_detached(Channel& caller, JobOptions options, const Strings& command, const Fd& output) {
  setsid();
  std::signal(SIGCHLD, SIG_DFL);
  outlive_login(options.id.substr(0, short_id_length));
  const off_t earlier = lseek(output.get(), 0, SEEK_END);
  caller.keep_only_this(output.get());
  options.accepted = [&] {
    if (!caller.socket()) return;
    if (earlier > 0) check(ftruncate(STDOUT_FILENO, 0), "empty the job's output file");
    std::exchange(caller, Channel()).send(true);
  };
  try {
    return run_job(options, command);
  } catch (const std::exception& error) {
    if (caller.socket()) throw;
    warn(error.what());
    return 1;
  }
}

}  // namespace

DetachedJob detach_job(JobOptions options, const Strings& command, const std::string& output) {
  if (command.empty()) throw Error("run needs a command, as in: gpuslot run --detach -- make check", Exit::usage);
  if (output == "-")
    throw Error("a detached job has no terminal to write to", "name a file with --output", Exit::usage);
  require_program(command[0]);
  options.id = random_id();
  DetachedJob job{options.id.substr(0, short_id_length), output};
  if (output.empty()) job.output = fmt::format("gpuslot-{}.out", job.id);
  const OutputFile opened = open_output(job.output, !output.empty());
  try {
    const Forked child =
        fork_child([&](Channel& caller) { return run_detached(caller, options, command, opened.file); });
    if (!child.channel.receive()) throw Error("the job was killed before it had a place in the queue");
  } catch (const Error&) {
    if (opened.is_new) unlink(job.output.c_str());
    throw;
  }
  return job;
}

}  // namespace gpuslot
