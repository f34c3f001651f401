// Stands in for libcuda.so.1, by NVIDIA's description of it. It offers the GPUs whose nodes the real device cgroup
// allows, fastest first unless CUDA_DEVICE_ORDER says otherwise, as far as CUDA_VISIBLE_DEVICES names them. Here the
// last is the fastest.
#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "standin.hpp"

namespace {

constexpr int no_device = 100;
constexpr int unknown_error = 999;

std::vector<NvidiaDevice> offered;

std::string variable(const char* name) { return std::getenv(name) == nullptr ? "" : std::getenv(name); }

}  // namespace

extern "C" {

int cuInit(unsigned /*flags*/) {
  std::vector<NvidiaDevice> reached = nvidia_devices();
  std::erase_if(reached, [](const NvidiaDevice& each) {
    return (each.mig_mode != 0 && each.gpu_instance < 0) || is_denied(each.node);
  });
  if (variable("CUDA_DEVICE_ORDER") != "PCI_BUS_ID") std::ranges::reverse(reached);
  if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) offered = reached;
  std::istringstream names(variable("CUDA_VISIBLE_DEVICES"));
  for (std::string name; std::getline(names, name, ',');) {
    const auto by_uuid = std::ranges::find(reached, name, &NvidiaDevice::uuid);
    const std::size_t index = name.size() < 3 ? std::stoul(name) : by_uuid - reached.begin();
    if (index >= reached.size()) break;
    offered.push_back(reached[index]);
  }
  return offered.empty() ? no_device : 0;
}

int cuDriverGetVersion(int* version) {
  *version = 12040;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = static_cast<int>(offered.size());
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetPCIBusId(char* text, int size, int device) {
  text[offered.at(device).address.copy(text, size - 1)] = 0;
  return 0;
}

int cuDeviceGetUuid_v2(unsigned char* bytes, int device) {
  std::string digits = offered.at(device).uuid.substr(4);
  std::erase(digits, '-');
  for (std::size_t index = 0; index < 16; ++index)
    bytes[index] = static_cast<unsigned char>(std::stoul(digits.substr(2 * index, 2), nullptr, 16));
  return 0;
}

int cuDevicePrimaryCtxRetain(void** /*context*/, int device) {
  return is_dead(offered.at(device).node) ? unknown_error : 0;
}
int cuCtxSetCurrent(void* /*context*/) { return 0; }
int cuMemAlloc_v2(unsigned long long* /*memory*/, std::size_t /*size*/) { return 0; }
int cuMemsetD8_v2(unsigned long long /*memory*/, unsigned char /*value*/, std::size_t /*size*/) { return 0; }
int cuCtxSynchronize() { return 0; }
}
