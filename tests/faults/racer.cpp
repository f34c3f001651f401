// usage: racer race FOLDER SEED TOTAL    asks for GPUs and kills at random, until FOLDER/held has TOTAL bytes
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
/// The racers with higher seeds take part only in the first tenth of each round, so the queue is by turns long and
/// short.
constexpr unsigned steady_racers = 10;
constexpr off_t leases_in_a_round = 10000;

void count(const std::string& path) { write_all(open_path(path, O_WRONLY | O_APPEND).get(), ".", path); }

int hold(const std::string& folder, pid_t run) {
  std::vector<Fd> locks;
  for (const auto& slot : split(std::getenv("GPUSLOT_SLOT"), ',')) {
    locks.push_back(open_path(join({folder, slot}, "/"), O_RDONLY));
    if (flock(locks.back().get(), LOCK_EX | LOCK_NB) < 0) count(folder + "/shared");
  }
  count(folder + "/held");
  usleep(getpid() % 8 * 1000);
  // Its `run` or its keeper; and it lives on for a moment, with the GPU.
  if (getpid() % 20 == 0 && parent_pid(getppid()) == run) kill(getpid() % 40 == 0 ? run : getppid(), SIGKILL);
  if (getpid() % 20 == 0) usleep(5000);
  if (getpid() % 20 == 1) raise(SIGKILL);
  if (getpid() % 200 == 2 && fork() == 0) usleep(5000);  // a leftover, which has the flocks too
  return getpid() % 100 == 3 ? own_failure : 0;
}

int race(const Strings& words) {
  const std::string& folder = words[2];
  constexpr std::array requests{"any", "any", "any", "any", "gfx90a", "any-2", "slot3", "91:00.0"};
  const unsigned seed = parse_number<unsigned>(words[3]).value();
  std::mt19937 random(seed);
  const auto held = [&] { return stat_of(open_path(folder + "/held", O_RDONLY)).st_size; };
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  while (held() < parse_number<off_t>(words[4]).value()) {
    if (seed >= steady_racers && held() % leases_in_a_round >= leases_in_a_round / 10) {
      sleep(1);
      continue;
    }
    const char* request = random() % 500 == 0 ? "all" : requests.at(random() % requests.size());
    Strings command{"gpuslot", "run", "--gpu", request, "--wait=5m"};
    if (random() % 20 == 0) command.emplace_back("--fence");
    const pid_t run = fork();
    command.insert(command.end(), {words[0], "hold", folder, std::to_string(getpid())});
    if (run == 0) execute(command);
    if (const auto dice = random() % 100; dice < 12) {  // at any point: while it starts, has the lock, waits or holds
      usleep(static_cast<useconds_t>(random() % (1U << (10 + random() % 10))));
      kill(run, dice < 10 ? SIGKILL : SIGSTOP);
      usleep(dice < 10 ? 0 : static_cast<useconds_t>(random() % 50000));
      kill(run, SIGCONT);
    }
    const int status = wait_for(run);
    if (status == SIGKILL || status == SIGTERM) {
      count(folder + "/killed");
    } else if (status != 0 && (!WIFEXITED(status) || WEXITSTATUS(status) != own_failure)) {
      count(folder + "/failed");
    }
    while (wait(nullptr) > 0) continue;
  }
  return 0;
}

}  // namespace
}  // namespace gpuslot

int main(int argc, char** argv) {
  return argc == 4 ? gpuslot::hold(argv[2], std::atoi(argv[3])) : gpuslot::race({argv, argv + argc});
}
