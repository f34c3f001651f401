// Stands in for libnvidia-ml.so.1. The GPUs' processes are the lines of /run/lab/nvml: DEVICE compute|graphics PID
// BYTES, where DEVICE is a PCI address or a MIG device's UUID. A line "hang" makes it hang.
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <string>
#include <utility>

namespace {

constexpr const char* processes_file = "/run/lab/nvml";
constexpr int insufficient_size = 7;

struct Process {
  unsigned pid = 0;
  unsigned long long memory = 0;
  unsigned gpu_instance = ~0U;
  unsigned compute_instance = ~0U;
};

int list(const char* device, const char* wanted, unsigned* count, Process* processes) {
  std::ifstream file(processes_file);
  unsigned found = 0;
  std::string name;
  std::string kind;
  for (Process process; file >> name >> kind >> process.pid >> process.memory;) {
    if (name == device && kind == wanted && found++ < *count) processes[found - 1] = process;
  }
  return std::exchange(*count, found) < found ? insufficient_size : 0;
}

}  // namespace

extern "C" {

int nvmlInit_v2() {
  std::string word;
  if (std::ifstream(processes_file) >> word && word == "hang") pause();
  return 0;
}

int nvmlDeviceGetHandleByUUID(const char* name, char** device) {
  *device = strdup(name);
  return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* name, char** device) {
  return nvmlDeviceGetHandleByUUID(name, device);
}

int nvmlDeviceGetComputeRunningProcesses_v2(const char* device, unsigned* count, Process* processes) {
  return list(device, "compute", count, processes);
}

int nvmlDeviceGetGraphicsRunningProcesses_v2(const char* device, unsigned* count, Process* processes) {
  return list(device, "graphics", count, processes);
}
}
