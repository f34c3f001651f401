// Prints the seconds that opening and closing /dev/null take, over those of a plain file: the median of many short
// rounds.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

namespace {

double time_opening(const char* path) {
  const auto start = std::chrono::steady_clock::now();
  for (int count = 0; count < 1000; ++count) close(open(path, O_RDWR));
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  // The plain file, which no device program sees, takes out what the machine's own speed does meanwhile.
  std::vector<double> ratios(201);
  for (double& ratio : ratios) ratio = time_opening("/dev/null") / time_opening(argv[1]);
  std::ranges::sort(ratios);
  return std::printf("%f\n", ratios[ratios.size() / 2]) > 0 ? 0 : 1;
}
