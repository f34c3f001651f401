// Stands in for libcuda.so.1, by NVIDIA's description of it. It offers the GPUs whose nodes the real device cgroup
// allows, fastest first unless CUDA_DEVICE_ORDER says otherwise, as far as CUDA_VISIBLE_DEVICES names them. Here the
// last is the fastest.
//
// Besides those in standin.hpp, it obeys these files of the lab's. A MIG device obeys its card's too.
//   stalled-NODE   the wait for the work never returns
//   corrupt-NODE   one bit of what is read back is wrong
//   idle-NODE      all work is reported as done, and none is
//   full-NODE      there is no memory left
//   mode-NODE      the compute mode: "prohibited", "exclusive", or "taken" if another process has a context too
//   mps-busy       an MPS daemon in the default directory serves another user, and keeps new clients waiting
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sstream>

#include "standin.hpp"

namespace {

constexpr int invalid_value = 1;
constexpr int out_of_memory = 2;
constexpr int not_initialized = 3;
constexpr int device_unavailable = 46;
constexpr int no_device = 100;
constexpr int invalid_device = 101;
constexpr int invalid_context = 201;
constexpr int launch_failed = 719;
constexpr int driver_mismatch = 803;
constexpr int unknown_error = 999;

using Address = unsigned long long;

struct Fill {
  unsigned char* start;
  unsigned value;
  std::size_t words;
};

struct Context {
  NvidiaDevice device;
  std::map<Address, std::vector<unsigned char>> memory;
  std::vector<Fill> pending;  ///< a fill is only queued, so its failure shows in a later call

  /// Null unless the whole range lies in one allocation.
  unsigned char* find(Address address, std::size_t size) {
    for (auto& [start, bytes] : memory) {
      if (address >= start && size <= bytes.size() && address - start <= bytes.size() - size)
        return bytes.data() + (address - start);
    }
    return nullptr;
  }
};

std::vector<NvidiaDevice> offered;  // empty until cuInit has succeeded
std::map<int, Context> contexts;
thread_local Context* current = nullptr;
Address next_address = 0x7f0000000000;

std::string variable(const char* name) { return std::getenv(name) == nullptr ? "" : std::getenv(name); }

bool has_died(const NvidiaDevice& device) { return is_dead(device.card_node) || is_dead(device.node); }

int check_call(const char* function) { return offered.empty() ? not_initialized : injected_error(function); }

int check_device(const char* function, const void* result, int device) {
  if (const int status = check_call(function)) return status;
  if (result == nullptr) return invalid_value;
  return device < 0 || device >= std::ssize(offered) ? invalid_device : 0;
}

int check_context(const char* function) {
  if (const int status = check_call(function)) return status;
  return current == nullptr ? invalid_context : 0;
}

int finish_work() {
  while (current->device.state("stalled")) sleep(1);
  if (has_died(current->device)) return launch_failed;
  if (current->device.state("idle")) current->pending.clear();
  for (const Fill& fill : current->pending) {
    for (std::size_t word = 0; word < fill.words; ++word) std::memcpy(fill.start + 4 * word, &fill.value, 4);
  }
  current->pending.clear();
  return 0;
}

bool has_uvm() {
  std::ifstream drivers("/proc/devices");
  for (std::string word; drivers >> word;) {
    if (word == "nvidia-uvm") return access("/dev/nvidia-uvm", F_OK) == 0;
  }
  // A container has a /proc of its own, which is not the simulated host's.
  return access("/lab/probe", F_OK) == 0 && access("/dev/nvidia-uvm", F_OK) == 0;
}

}  // namespace

extern "C" {

int cuInit(unsigned flags) {
  if (flags != 0) return invalid_value;
  if (const int status = injected_error(__func__)) return status;
  if (!offered.empty()) return 0;
  if (nvidia_versions_differ()) return driver_mismatch;
  if (!has_uvm()) return unknown_error;
  while (variable("CUDA_MPS_PIPE_DIRECTORY").empty() && access(lab_file("mps-busy").c_str(), F_OK) == 0) sleep(1);
  std::vector<NvidiaDevice> reached = nvidia_devices();
  std::erase_if(reached, [](const NvidiaDevice& each) {
    return (each.mig_mode != 0 && !each.is_instance()) || each.is_out_of_reach();
  });
  if (variable("CUDA_DEVICE_ORDER") != "PCI_BUS_ID") std::ranges::reverse(reached);
  if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) offered = reached;
  std::istringstream names(variable("CUDA_VISIBLE_DEVICES"));
  for (std::string name; std::getline(names, name, ',');) {
    const auto by_uuid = std::ranges::find(reached, name, &NvidiaDevice::uuid);
    const bool is_index = !name.empty() && name.size() < 3 && name.find_first_not_of("0123456789") == std::string::npos;
    const std::size_t index = is_index ? std::stoul(name) : by_uuid - reached.begin();
    if (index >= reached.size()) break;
    offered.push_back(reached[index]);
  }
  return offered.empty() ? no_device : 0;
}

int cuDriverGetVersion(int* version) {
  if (version == nullptr) return invalid_value;
  *version = 12040;
  return 0;
}

int cuDeviceGetCount(int* count) {
  if (const int status = check_device(__func__, count, 0)) return status;
  *count = static_cast<int>(offered.size());
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  if (const int status = check_device(__func__, device, ordinal)) return status;
  *device = ordinal;
  return 0;
}

int cuDeviceGetPCIBusId(char* text, int size, int device) {
  if (const int status = check_device(__func__, text, device)) return status;
  if (size <= 0) return invalid_value;
  std::string address = offered[device].address;
  for (char& digit : address) digit = static_cast<char>(std::toupper(digit));
  text[address.copy(text, size - 1)] = 0;
  return 0;
}

int cuDeviceGetUuid_v2(unsigned char* bytes, int device) {
  if (const int status = check_device(__func__, bytes, device)) return status;
  std::string digits = offered[device].uuid.substr(4);
  std::erase(digits, '-');
  digits.resize(32, '0');
  for (std::size_t index = 0; index < 16; ++index)
    bytes[index] = static_cast<unsigned char>(std::stoul(digits.substr(2 * index, 2), nullptr, 16));
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int compute_mode = 20;
  if (const int status = check_device(__func__, value, device)) return status;
  if (attribute != compute_mode) return invalid_value;
  const auto mode = offered[device].state("mode");
  *value = !mode ? 0 : mode == "prohibited" ? 2 : 3;
  return 0;
}

int cuDevicePrimaryCtxRetain(Context** context, int device) {
  if (const int status = check_device(__func__, context, device)) return status;
  const NvidiaDevice& gpu = offered[device];
  if (has_died(gpu) || gpu.state("mode") == "prohibited") return unknown_error;
  if (gpu.state("mode") == "taken") return device_unavailable;
  *context = &contexts[device];
  (*context)->device = gpu;
  return 0;
}

int cuCtxSetCurrent(Context* context) {
  if (const int status = check_call(__func__)) return status;
  if (context != nullptr && std::ranges::none_of(contexts, [&](const auto& each) { return &each.second == context; }))
    return invalid_context;
  current = context;
  return 0;
}

int cuMemAlloc_v2(Address* address, std::size_t size) {
  if (const int status = check_context(__func__)) return status;
  if (address == nullptr || size == 0) return invalid_value;
  if (size > current->device.memory || current->device.state("full")) return out_of_memory;
  *address = next_address;
  next_address += (size / 256 + 2) * 256;
  std::vector<unsigned char>& bytes = current->memory[*address];
  bytes.resize(size);
  for (std::size_t index = 0; index < size; ++index) bytes[index] = static_cast<unsigned char>(index * 37 + 11);
  return 0;
}

int cuMemsetD32_v2(Address address, unsigned value, std::size_t words) {
  if (const int status = check_context(__func__)) return status;
  unsigned char* start = words > ~std::size_t{0} / 4 ? nullptr : current->find(address, 4 * words);
  if (start == nullptr || address % 4 != 0) return invalid_value;
  current->pending.push_back({start, value, words});
  return 0;
}

int cuCtxSynchronize() {
  if (const int status = check_context(__func__)) return status;
  return finish_work();
}

int cuMemcpyDtoH_v2(unsigned char* copy, Address address, std::size_t size) {
  if (const int status = check_context(__func__)) return status;
  const unsigned char* start = current->find(address, size);
  if (copy == nullptr || start == nullptr) return invalid_value;
  if (const int status = finish_work()) return status;
  std::memcpy(copy, start, size);
  if (size > 0 && current->device.state("corrupt")) copy[size - 1] ^= 0x10;
  return 0;
}
}
