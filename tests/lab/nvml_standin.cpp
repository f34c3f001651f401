// Stands in for libnvidia-ml.so.1. The GPUs' processes are the lines of /run/lab/nvml: DEVICE compute|graphics PID
// BYTES, where DEVICE is a PCI address or a MIG device's UUID. A line "hang" makes it hang.
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <string>
#include <utility>

#include "standin.hpp"

namespace {

constexpr const char* processes_file = "/run/lab/nvml";
constexpr int insufficient_size = 7;

struct Process {
  unsigned pid = 0;
  unsigned long long memory = 0;
  unsigned gpu_instance = ~0U;
  unsigned compute_instance = ~0U;
};

constexpr int not_found = 6;

/// The first for which the test holds. Handles are never freed.
template <typename Test>
int find(NvidiaDevice** found, Test test) {
  for (const NvidiaDevice& device : nvidia_devices()) {
    if (!test(device)) continue;
    *found = new NvidiaDevice(device);
    return 0;
  }
  return not_found;
}

int list(const NvidiaDevice* device, const char* wanted, unsigned* count, Process* processes) {
  std::ifstream file(processes_file);
  unsigned found = 0;
  std::string name;
  std::string kind;
  for (Process process; file >> name >> kind >> process.pid >> process.memory;) {
    if (name == (device->gpu_instance < 0 ? device->address : device->uuid) && kind == wanted && found++ < *count)
      processes[found - 1] = process;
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

int nvmlDeviceGetHandleByUUID(const char* uuid, NvidiaDevice** device) {
  return find(device, [&](const NvidiaDevice& each) { return each.uuid == uuid; });
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, NvidiaDevice** device) {
  return find(device, [&](const NvidiaDevice& each) { return each.address == address; });
}

int nvmlDeviceGetMigDeviceHandleByIndex(const NvidiaDevice* card, unsigned index, NvidiaDevice** device) {
  return find(device, [&](const NvidiaDevice& each) {
    return each.address == card->address && each.gpu_instance >= 0 && index-- == 0;
  });
}

int nvmlDeviceGetMaxMigDeviceCount(const NvidiaDevice* /*card*/, unsigned* count) {
  *count = 7;
  return 0;
}

int nvmlDeviceGetMigMode(const NvidiaDevice* card, unsigned* current, unsigned* pending) {
  *current = *pending = card->mig_mode;
  return 0;
}

int nvmlDeviceGetMemoryInfo(const NvidiaDevice* device, unsigned long long* total_free_used) {
  total_free_used[0] = device->memory;
  total_free_used[2] = 512ULL << 20;
  total_free_used[1] = total_free_used[0] - total_free_used[2];
  return 0;
}

int nvmlDeviceGetUtilizationRates(const NvidiaDevice* card, unsigned* gpu_and_memory) {
  constexpr int not_supported = 3;
  if (card->mig_mode != 0) return not_supported;
  gpu_and_memory[0] = 87;
  gpu_and_memory[1] = 40;
  return 0;
}

int nvmlDeviceGetTemperature(const NvidiaDevice* /*card*/, int /*sensor*/, unsigned* celsius) {
  *celsius = 63;
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(const NvidiaDevice* /*card*/, int* major, int* minor) {
  *major = 8;
  *minor = 0;
  return 0;
}

int nvmlDeviceGetUUID(const NvidiaDevice* device, char* uuid, unsigned size) {
  uuid[device->uuid.copy(uuid, size - 1)] = 0;
  return 0;
}

int nvmlDeviceGetGpuInstanceId(const NvidiaDevice* device, int* id) {
  *id = device->gpu_instance;
  return 0;
}

int nvmlDeviceGetComputeInstanceId(const NvidiaDevice* device, int* id) {
  *id = device->compute_instance;
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v2(const NvidiaDevice* device, unsigned* count, Process* processes) {
  return list(device, "compute", count, processes);
}

int nvmlDeviceGetGraphicsRunningProcesses_v2(const NvidiaDevice* device, unsigned* count, Process* processes) {
  return list(device, "graphics", count, processes);
}
}
