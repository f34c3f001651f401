// Stands in for libnvidia-ml.so.1. The GPUs' processes are the lines of /run/lab/nvml: DEVICE compute|graphics|mps
// PID BYTES, where DEVICE is a PCI address or a MIG device's UUID. A line "hang" makes it hang.
//
// It notices no card that is dead or hung, so that only real work can. Besides the other files in standin.hpp, it
// obeys these of the lab's. A MIG device obeys its card's too.
//   recovery-NODE    the number of the recovery action, or "unsupported"
//   no-memory-NODE   it has no memory of its own to report
//   busy-NODE        its busy percentage, in the place of 87
//   worked-NODE      the file's time is that of its last work, which shows in the samples of the next 16 seconds.
//                    Its text is the number of the kind of sample, if that is not the one for kernels
//   nvidia-banner    it prints a long warning as it starts
//   cold-NODE        persistence mode is off, and the card takes this many seconds to start
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <fstream>
#include <list>
#include <span>
#include <string>
#include <utility>

#include "standin.hpp"

namespace {

constexpr const char* processes_file = "/run/lab/nvml";

constexpr int uninitialized = 1;
constexpr int invalid_argument = 2;
constexpr int not_supported = 3;
constexpr int no_permission = 4;
constexpr int not_found = 6;
constexpr int insufficient_size = 7;
constexpr int version_mismatch = 18;

constexpr unsigned most_instances = 7;

struct Process {
  unsigned pid = 0;
  unsigned long long memory = 0;
  unsigned gpu_instance = ~0U;
  unsigned compute_instance = ~0U;
};

struct Field {
  unsigned id;
  unsigned scope;
  long long timestamp;
  long long latency;
  int type;
  int status;
  unsigned value;
  unsigned rest_of_union;
};

struct Sample {
  unsigned long long time;
  unsigned value;
  unsigned rest_of_union;
};

bool is_initialized = false;
std::list<NvidiaDevice> handles;

template <typename... Pointers>
int check_call(const char* function, Pointers... pointers) {
  if (!is_initialized) return uninitialized;
  return ((pointers == nullptr) || ...) ? invalid_argument : injected_error(function);
}

enum class Takes { card, instance, either };

template <typename... Pointers>
int check_device(const char* function, Takes takes, const NvidiaDevice* device, Pointers... pointers) {
  if (const int status = check_call(function, device, pointers...)) return status;
  if (std::ranges::none_of(handles, [&](const NvidiaDevice& each) { return &each == device; })) return invalid_argument;
  return takes == Takes::either || device->is_instance() == (takes == Takes::instance) ? 0 : invalid_argument;
}

/// The first for which the test holds.
template <typename Test>
int find(NvidiaDevice** found, Test test) {
  for (const NvidiaDevice& device : nvidia_devices()) {
    if (!test(device)) continue;
    if (device.is_out_of_reach()) return no_permission;
    *found = &handles.emplace_back(device);
    return 0;
  }
  return not_found;
}

int list(const NvidiaDevice* device, const char* wanted, unsigned* count, Process* processes) {
  if (processes == nullptr && *count > 0) return invalid_argument;
  if (device->mig_mode != 0 && !device->is_instance() && geteuid() != 0) return no_permission;
  std::ifstream file(processes_file);
  unsigned found = 0;
  std::string name;
  std::string kind;
  for (Process process; file >> name >> kind >> process.pid >> process.memory;) {
    if (name == (device->is_instance() ? device->uuid : device->address) && kind == wanted && found++ < *count)
      processes[found - 1] = process;
  }
  return std::exchange(*count, found) < found ? insufficient_size : 0;
}

}  // namespace

extern "C" {

int nvmlInit_v2() {
  std::string word;
  if (std::ifstream(processes_file) >> word && word == "hang") pause();
  for (int line = 0; line < 20 && access(lab_file("nvidia-banner").c_str(), F_OK) == 0; ++line)
    std::fputs("WARNING: this is the stub of the library, and not the one that came with the driver\n",
               line % 2 == 0 ? stdout : stderr);
  if (const int status = injected_error(__func__)) return status;
  if (nvidia_versions_differ()) return version_mismatch;
  for (const NvidiaDevice& each : is_initialized ? std::vector<NvidiaDevice>() : nvidia_devices()) {
    if (!each.is_instance() && !each.is_out_of_reach())
      sleep(static_cast<unsigned>(std::stoul(each.state("cold").value_or("0"))));
  }
  is_initialized = true;
  return 0;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, NvidiaDevice** device) {
  if (const int status = check_call(__func__, uuid, device)) return status;
  return find(device, [&](const NvidiaDevice& each) { return each.uuid == uuid; });
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, NvidiaDevice** device) {
  if (const int status = check_call(__func__, address, device)) return status;
  return find(device, [&](const NvidiaDevice& each) { return each.address == address; });
}

int nvmlDeviceGetMigDeviceHandleByIndex(const NvidiaDevice* card, unsigned index, NvidiaDevice** device) {
  if (const int status = check_device(__func__, Takes::card, card, device)) return status;
  if (card->mig_mode == 0) return not_supported;
  if (index >= most_instances) return invalid_argument;
  return find(device, [&](const NvidiaDevice& each) {
    return each.address == card->address && each.is_instance() && index-- == 0;
  });
}

int nvmlDeviceGetMaxMigDeviceCount(const NvidiaDevice* card, unsigned* count) {
  if (const int status = check_device(__func__, Takes::card, card, count)) return status;
  *count = card->mig_mode != 0 ? most_instances : 0;
  return 0;
}

int nvmlDeviceGetMigMode(const NvidiaDevice* card, unsigned* current, unsigned* pending) {
  if (const int status = check_device(__func__, Takes::card, card, current, pending)) return status;
  *current = *pending = card->mig_mode;
  return 0;
}

int nvmlDeviceGetMemoryInfo(const NvidiaDevice* device, unsigned long long* total_free_used) {
  if (const int status = check_device(__func__, Takes::either, device, total_free_used)) return status;
  if (device->state("no-memory")) return not_supported;
  if (device->mig_mode != 0 && !device->is_instance() && geteuid() != 0) return no_permission;
  total_free_used[0] = device->memory;
  total_free_used[2] = 512ULL << 20;
  total_free_used[1] = total_free_used[0] - total_free_used[2];
  return 0;
}

int nvmlDeviceGetUtilizationRates(const NvidiaDevice* card, unsigned* gpu_and_memory) {
  if (const int status = check_device(__func__, Takes::card, card, gpu_and_memory)) return status;
  if (card->mig_mode != 0) return not_supported;
  gpu_and_memory[0] = static_cast<unsigned>(std::stoul(card->state("busy").value_or("87")));
  gpu_and_memory[1] = gpu_and_memory[0] / 2;
  return 0;
}

// An idle card has no samples at all.
int nvmlDeviceGetSamples(const NvidiaDevice* card, int kind, unsigned long long last_seen, int* type, unsigned* count,
                         Sample* samples) {
  constexpr int optical_flow = 9;  // this library is older than that kind
  if (const int status = check_device(__func__, Takes::card, card, type, count)) return status;
  if (kind < 0 || kind >= optical_flow || (samples != nullptr && *count == 0)) return invalid_argument;
  if (card->mig_mode != 0) return not_supported;
  *type = 1;
  if (samples == nullptr) {
    *count = 100;
    return 0;
  }
  const std::string worked = card->state("worked").value_or("");
  if (kind != (worked.empty() ? 1 : std::stoi(worked))) return not_found;
  struct stat work {};
  if (stat(lab_file("worked-" + card->node).c_str(), &work) < 0 || work.st_mtime + 16 < std::time(nullptr))
    return not_found;
  const auto time = work.st_mtim.tv_sec * 1000000ULL + work.st_mtim.tv_nsec / 1000;
  if (time <= last_seen) return not_found;
  if (std::exchange(*count, 2) < 2) return insufficient_size;
  samples[0] = {time, 4, ~0U};
  samples[1] = {(std::time(nullptr) + 1ULL) * 1000000, 0, ~0U};
  return 0;
}

int nvmlDeviceGetTemperature(const NvidiaDevice* card, int sensor, unsigned* celsius) {
  if (const int status = check_device(__func__, Takes::card, card, celsius)) return status;
  if (sensor != 0) return invalid_argument;
  *celsius = 63;
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(const NvidiaDevice* card, int* major, int* minor) {
  if (const int status = check_device(__func__, Takes::card, card, major, minor)) return status;
  *major = 8;
  *minor = 0;
  return 0;
}

int nvmlDeviceGetUUID(const NvidiaDevice* device, char* uuid, unsigned size) {
  if (const int status = check_device(__func__, Takes::either, device, uuid)) return status;
  if (size <= device->uuid.size()) return insufficient_size;
  uuid[device->uuid.copy(uuid, size - 1)] = 0;
  return 0;
}

int nvmlDeviceGetGpuInstanceId(const NvidiaDevice* device, unsigned* id) {
  if (const int status = check_device(__func__, Takes::instance, device, id)) return status;
  *id = device->gpu_instance;
  return 0;
}

int nvmlDeviceGetComputeInstanceId(const NvidiaDevice* device, unsigned* id) {
  if (const int status = check_device(__func__, Takes::instance, device, id)) return status;
  *id = device->compute_instance;
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v2(const NvidiaDevice* device, unsigned* count, Process* processes) {
  if (const int status = check_device(__func__, Takes::either, device, count)) return status;
  return list(device, "compute", count, processes);
}

int nvmlDeviceGetGraphicsRunningProcesses_v2(const NvidiaDevice* device, unsigned* count, Process* processes) {
  if (const int status = check_device(__func__, Takes::either, device, count)) return status;
  return list(device, "graphics", count, processes);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v2(const NvidiaDevice* device, unsigned* count, Process* processes) {
  if (const int status = check_device(__func__, Takes::either, device, count)) return status;
  return list(device, "mps", count, processes);
}

int nvmlDeviceGetPersistenceMode(const NvidiaDevice* card, int* mode) {
  if (const int status = check_device(__func__, Takes::card, card, mode)) return status;
  *mode = card->state("cold") ? 0 : 1;
  return 0;
}

int nvmlDeviceGetFieldValues(const NvidiaDevice* card, int count, Field* fields) {
  constexpr unsigned recovery_action = 230;
  constexpr int unsigned_int = 1;
  if (const int status = check_device(__func__, Takes::card, card, fields)) return status;
  if (count <= 0) return invalid_argument;
  const std::string action = card->state("recovery").value_or("0");
  for (Field& field : std::span(fields, count)) {
    // The call succeeds though a field fails. What is then undefined reads here as a call for a reset.
    field.status = field.id == recovery_action && action != "unsupported" ? 0 : not_supported;
    field.type = unsigned_int;
    field.value = field.status == 0 ? static_cast<unsigned>(std::stoul(action)) : 1;
    field.rest_of_union = ~0U;
  }
  return 0;
}
}
