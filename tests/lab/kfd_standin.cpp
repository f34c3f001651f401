// Preloaded under the real ROCm runtime, this answers for the KFD driver well enough to list GPUs.
// It keeps the kernel's rules that decide what a container sees, and asks the real device cgroup for them:
//   1. a GPU's topology files give EPERM on read if the cgroup denies its render node;
//   2. a process gets an aperture on every GPU that the cgroup allows, whether or not it has the node;
//   3. a memory policy is refused on a GPU whose render node the process has not opened and acquired.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <drm/drm.h>
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <set>
#include <sstream>
#include <string>

#include "standin.hpp"

namespace {

constexpr std::string_view nodes = "/sys/devices/virtual/kfd/kfd/topology/nodes/";
constexpr int most_nodes = 256;

// Not through an ifstream, which may come back to our fopen.
std::istringstream node_file(int node, const char* name) {
  const int file = openat(AT_FDCWD, (std::string(nodes) + std::to_string(node) + "/" + name).c_str(), O_RDONLY);
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(read(file, text.data(), text.size()), 0));
  close(file);
  return std::istringstream(text);
}

unsigned gpu_id(int node) {
  unsigned id = 0;
  node_file(node, "gpu_id") >> id;
  return id;
}

bool is_denied(int node) {
  std::istringstream properties = node_file(node, "properties");
  for (std::string key, value; properties >> key >> value;) {
    if (key == "drm_render_minor") return ::is_denied("renderD" + value);
  }
  return false;
}

template <typename Arguments>
Arguments& as(void* pointer) {
  return *static_cast<Arguments*>(pointer);
}

void list_apertures(kfd_ioctl_get_process_apertures_new_args& call) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel's interface
  auto* apertures = reinterpret_cast<kfd_process_device_apertures*>(call.kfd_process_device_apertures_ptr);
  constexpr std::uint64_t lds = 1ULL << 48;
  constexpr std::uint64_t scratch = 2ULL << 48;
  unsigned count = 0;
  for (int node = 0; node < most_nodes && count < call.num_of_nodes; ++node) {
    if (gpu_id(node) == 0 || is_denied(node)) continue;
    apertures[count++] = {lds, lds + UINT32_MAX, scratch, scratch + UINT32_MAX, 0x4000, (1ULL << 47) - 1, gpu_id(node)};
  }
  call.num_of_nodes = count;
}

int answer(unsigned long request, void* call) {
  static std::set<unsigned> acquired;
  static unsigned serial = 0;
  switch (request) {
    case AMDKFD_IOC_GET_VERSION:
      as<kfd_ioctl_get_version_args>(call) = {1, 11};
      break;
    case AMDKFD_IOC_GET_PROCESS_APERTURES_NEW:
      list_apertures(as<kfd_ioctl_get_process_apertures_new_args>(call));
      break;
    case AMDKFD_IOC_ACQUIRE_VM:
      acquired.insert(as<kfd_ioctl_acquire_vm_args>(call).gpu_id);
      break;
    case AMDKFD_IOC_SET_MEMORY_POLICY:
      if (acquired.contains(as<kfd_ioctl_set_memory_policy_args>(call).gpu_id)) break;
      errno = ESRCH;
      return -1;
    case AMDKFD_IOC_ALLOC_MEMORY_OF_GPU:
      as<kfd_ioctl_alloc_memory_of_gpu_args>(call).handle = ++serial;
      as<kfd_ioctl_alloc_memory_of_gpu_args>(call).mmap_offset = 0;
      break;
    case AMDKFD_IOC_CREATE_EVENT: {
      static unsigned events = 0;
      auto& event = as<kfd_ioctl_create_event_args>(call);
      event.event_id = event.event_slot_index = events++;
      event.event_page_offset = 4096;
      break;
    }
    case AMDKFD_IOC_GET_CLOCK_COUNTERS:
      as<kfd_ioctl_get_clock_counters_args>(call).system_clock_freq = 1000000000;
      break;
    case AMDKFD_IOC_WAIT_EVENTS:
      usleep(1000);
      break;
    default:
      break;
  }
  return 0;
}

}  // namespace

extern "C" {

FILE* fopen(const char* path, const char* mode) {
  if (std::string_view(path).starts_with(nodes) && is_denied(std::stoi(path + nodes.size()))) {
    const auto refuse = [](void*, char*, std::size_t) -> ssize_t {
      errno = EPERM;
      return -1;
    };
    return fopencookie(nullptr, "r", {.read = refuse});
  }
  return reinterpret_cast<decltype(&fopen)>(dlsym(RTLD_NEXT, "fopen"))(path, mode);
}

// The kernel makes every permission check before it finds that no driver is behind the node.
int openat(int directory, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  const auto file = static_cast<int>(syscall(SYS_openat, directory, path, flags, mode));
  const bool is_gpu = std::string_view(path).starts_with("/dev/dri/") || std::string_view(path) == "/dev/kfd" ||
                      std::string_view(path).starts_with("/dev/accel/");
  if (!is_gpu || (file < 0 && errno != ENXIO && errno != ENODEV)) return file;
  if (is_dead(std::strrchr(path, '/') + 1)) {
    errno = ENODEV;
    return -1;
  }
  if (file >= 0) close(file);  // a real GPU of this machine has the same number
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, "/dev/zero", flags, 0));
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}

int ioctl(int file, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* call = va_arg(rest, void*);
  va_end(rest);
  if (request == DRM_IOCTL_VERSION) {
    auto& version = as<drm_version>(call);
    version.version_major = 3;
    version.version_minor = 49;
    version.name_len = std::string_view("stand-in").copy(version.name, version.name_len);
    return 0;
  }
  return _IOC_TYPE(request) == AMDKFD_IOCTL_BASE ? answer(request, call)
                                                 : static_cast<int>(syscall(SYS_ioctl, file, request, call));
}

// The calls to libdrm_amdgpu that the runtime makes as it starts.
int amdgpu_device_initialize(int file, unsigned* major, unsigned* minor, void** device) {
  *major = 3;
  *minor = 49;
  *device = new int(dup(file));  // as libdrm does: the caller may close its own
  return 0;
}
int amdgpu_device_deinitialize(void* /*device*/) { return 0; }
int amdgpu_device_get_fd(void* device) { return as<int>(device); }
const char* amdgpu_get_marketing_name(void* /*device*/) { return "stand-in"; }
int amdgpu_query_gpu_info(void* /*device*/, void* /*info*/) { return 0; }
}
