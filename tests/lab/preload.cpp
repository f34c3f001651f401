// The functions of the C library and of libdrm that libkfd-standin.so replaces when it is preloaded.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <drm/drm.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/kfd_ioctl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "drivers.hpp"
#include "standin.hpp"

namespace {

/// Nothing if the call is not for a stand-in.
std::optional<int> answer_call(int file, unsigned long request, void* call) {
  if (request == DMA_BUF_IOCTL_SYNC) return standin::begin_cpu_access(file, call);
  const bool is_for_kfd = _IOC_TYPE(request) == AMDKFD_IOCTL_BASE;
  const auto client = is_for_kfd || _IOC_TYPE(request) == DRM_IOCTL_BASE ? standin::client_of(file) : nullptr;
  if (!client) return std::nullopt;
  if (is_for_kfd != (client->node == "kfd")) return ENOTTY;
  return is_for_kfd ? standin::answer_kfd(request, call) : standin::answer_drm(*client, request, call);
}

}  // namespace

extern "C" {

FILE* fopen(const char* path, const char* mode) {
  if (standin::is_hidden_topology_file(path)) {
    const auto refuse = [](void*, char*, std::size_t) -> ssize_t {
      errno = EPERM;
      return -1;
    };
    return fopencookie(nullptr, "r", {.read = refuse});
  }
  return reinterpret_cast<decltype(&fopen)>(dlsym(RTLD_NEXT, "fopen"))(path, mode);
}

// An ifstream opens its file with this function, and then reads the descriptor. So it gets one that cannot be read.
FILE* fopen64(const char* path, const char* mode) {
  const auto real = reinterpret_cast<decltype(&fopen64)>(dlsym(RTLD_NEXT, "fopen64"));
  return standin::is_hidden_topology_file(path) ? real("/dev/null", "w") : real(path, mode);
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
  const auto blank = static_cast<int>(syscall(SYS_openat, AT_FDCWD, "/dev/zero", flags, 0));
  if (blank >= 0) standin::remember(blank, standin::new_client(std::strrchr(path, '/') + 1));
  return blank;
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
  const auto error = answer_call(file, request, call);
  if (!error) return static_cast<int>(syscall(SYS_ioctl, file, request, call));
  if (*error == 0) return 0;
  errno = *error;
  return -1;
}

// What ROCm allocates through KFD has offset 0, and gets blank memory from /dev/zero.
void* mmap(void* address, std::size_t size, int protection, int flags, int file, off_t offset) noexcept {
  const auto client = file >= 0 && offset != 0 ? standin::client_of(file) : nullptr;
  if (client && client->node != "kfd") {
    file = standin::memory_to_map(*client, offset, size, flags);
    offset = 0;
    if (file < 0) {
      errno = EINVAL;
      return MAP_FAILED;
    }
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel's interface
  return reinterpret_cast<void*>(syscall(SYS_mmap, address, size, protection, flags, file, offset));
}

// The calls to libdrm_amdgpu that the runtime makes as it starts.
int amdgpu_device_initialize(int file, unsigned* major, unsigned* minor, void** device) {
  *major = 3;
  *minor = 49;
  const int copy = dup(file);  // as libdrm does: the caller may close its own
  standin::remember(copy, standin::client_of(file));
  *device = new int(copy);
  return 0;
}
int amdgpu_device_deinitialize(void* /*device*/) { return 0; }
int amdgpu_device_get_fd(void* device) { return standin::as<int>(device); }
const char* amdgpu_get_marketing_name(void* /*device*/) { return "stand-in"; }
int amdgpu_query_gpu_info(void* /*device*/, void* /*info*/) { return 0; }
}
