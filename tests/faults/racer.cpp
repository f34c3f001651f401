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
  return 0;
}

int race(const Strings& words) {
  const std::string& folder = words[2];
  constexpr std::array requests{"any", "any", "any", "any", "gfx90a", "any-2", "slot3", "91:00.0"};
  std::mt19937 random(parse_number<unsigned>(words[3]).value());
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  while (stat_of(open_path(folder + "/held", O_RDONLY)).st_size < parse_number<off_t>(words[4]).value()) {
    const char* request = random() % 500 == 0 ? "all" : requests.at(random() % requests.size());
    const pid_t run = fork();
    if (run == 0)
      execute({"gpuslot", "run", "--gpu", request, "--wait=5m", words[0], "hold", folder, std::to_string(getpid())});
    if (random() % 10 == 0) {  // at any point: while it starts, has the lock, waits or holds
      usleep(static_cast<useconds_t>(random() % (1U << (10 + random() % 10))));
      kill(run, SIGKILL);
    }
    if (const int status = wait_for(run); status != 0) count(folder + (status == SIGKILL ? "/killed" : "/failed"));
    while (wait(nullptr) > 0) continue;
  }
  return 0;
}

}  // namespace
}  // namespace gpuslot

int main(int argc, char** argv) {
  return argc == 4 ? gpuslot::hold(argv[2], std::atoi(argv[3])) : gpuslot::race({argv, argv + argc});
}
