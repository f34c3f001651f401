// usage: racer race FOLDER SEED TOTAL    asks for GPUs and kills at random, until FOLDER/held has TOTAL bytes
//                                        or there is a file FOLDER/stop
//        racer hold FOLDER PID           under a lease: takes an flock for each slot, which the kernel keeps exclusive
// Each of held, killed, shared and failed in FOLDER grows by a byte an event.
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <random>

#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr int own_failure = 3;
/// Of these, all but the steady ones take part only in the first tenth of each round, so the queue is by turns long and
/// short.
constexpr unsigned racers = 64;
constexpr unsigned steady_racers = 10;
constexpr off_t leases_in_a_round = 10000;

void count(const std::string& path) { write_all(open_path(path, O_WRONLY | O_APPEND).get(), ".", path); }

std::vector<Fd> use(const std::string& directory, const std::string& slots) {
  std::vector<Fd> locks;
  for (const auto& slot : split(slots, ',')) {
    locks.push_back(open_path(join({directory, slot}, "/"), O_RDONLY));
    if (flock(locks.back().get(), LOCK_EX | LOCK_NB) < 0) count(directory + "/shared");
  }
  count(directory + "/held");
  usleep(getpid() % 8 * 1000);
  if (getpid() % 20 == 1) raise(SIGKILL);
  return locks;
}

int hold(const std::string& directory, pid_t run) {
  const std::vector<Fd> locks = use(directory, std::getenv("GPUSLOT_SLOT"));
  // It kills its `run`, and lives on for a moment, with the GPU.
  if (getpid() % 20 == 0 && getppid() == run) kill(run, SIGKILL);
  if (getpid() % 20 == 0) usleep(5000);
  if (getpid() % 200 == 2 && fork() == 0) usleep(5000);  // a leftover, which has the flocks too
  return getpid() % 100 == 3 ? own_failure : 0;
}

/// A worker that takes a lease for itself, as autopkgtest's backends do. Some end without releasing it.
int work(const std::string& directory, const char* request) {
  const std::string pid = std::to_string(getpid());
  Pipe output;
  const pid_t acquire = fork();
  if (acquire == 0) {
    dup2(output.writer.get(), STDOUT_FILENO);
    execute({"gpuslot", "acquire", "--gpu", request, "--wait=5m", "--pid", pid});
  }
  output.writer = Fd();
  const std::string script = read_all(output.reader.get(), "acquire's output", mebibyte);
  const int status = wait_for(acquire);
  if (status == SIGTERM) raise(SIGTERM);  // it was cancelled while it waited
  if (status != 0) return 1;
  constexpr std::string_view name = "GPUSLOT_SLOT=";
  std::string slots = split(script.substr(script.find(name) + name.size()), '\n').at(0);
  std::erase(slots, '\'');
  use(directory, slots);
  return getpid() % 4 == 0 || output_of({"gpuslot", "release", "--pid", pid}) ? 0 : 1;
}

/// One SIGCONT is not enough: if it arrives during a fork, after the SIGSTOP, the new process still starts stopped.
void keep_running(pid_t leader) {
  for (siginfo_t ended{}; ended.si_pid == 0; usleep(10000)) {
    if (waitid(P_PID, static_cast<id_t>(leader), &ended, WEXITED | WNOHANG | WNOWAIT) < 0) return;
    kill(-leader, SIGCONT);
  }
}

int race(const Strings& words) {
  const std::string& directory = words[2];
  constexpr std::array requests{"any", "any", "any", "any", "gfx90a", "any-2", "slot3", "91:00.0"};
  const unsigned seed = parse_number<unsigned>(words[3]).value();
  std::mt19937 random(seed);
  const auto held = [&] { return stat_of(open_path(directory + "/held", O_RDONLY)).st_size; };
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  while (held() < parse_number<off_t>(words[4]).value() && !exists(directory + "/stop")) {
    if (seed % racers >= steady_racers && held() % leases_in_a_round >= leases_in_a_round / 10) {
      sleep(1);
      continue;
    }
    const char* request = random() % 500 == 0 ? "all" : requests.at(random() % requests.size());
    Strings command{"gpuslot", "run", "--gpu", request, "--wait=5m"};
    if (random() % 20 == 0) command.emplace_back("--no-fence");
    const bool is_worker = random() % 10 == 0;
    const pid_t child = fork();
    if (is_worker) setpgid(child, child);
    if (child == 0 && is_worker) _exit(work(directory, request));
    command.insert(command.end(), {words[0], "hold", directory, std::to_string(getpid())});
    if (child == 0) execute(command);
    if (const auto dice = random() % 100; dice < 12) {  // at any point: while it starts, waits, has an offer or holds
      usleep(static_cast<useconds_t>(random() % (1U << (10 + random() % 10))));
      const pid_t victim = is_worker ? -child : child;
      kill(victim, dice < 10 ? SIGKILL : SIGSTOP);
      usleep(dice < 10 ? 0 : static_cast<useconds_t>(random() % 50000));
      kill(victim, SIGCONT);
      if (is_worker) keep_running(child);
    }
    const int status = wait_for(child);
    if (status == SIGKILL || status == SIGTERM) {
      count(directory + "/killed");
    } else if (status != 0 && (!WIFEXITED(status) || WEXITSTATUS(status) != own_failure)) {
      count(directory + "/failed");
    }
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
  }
  return 0;
}

}  // namespace
}  // namespace gpuslot

int main(int argc, char** argv) {
  return argc == 4 ? gpuslot::hold(argv[2], std::atoi(argv[3])) : gpuslot::race({argv, argv + argc});
}
