#include "hardware/probed_device.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>

#include "sys/file.hpp"

namespace gpuslot {
namespace {

ProbeOutcome outcome_of_errno(int number) {
  switch (number) {
    case EPERM:
    case EACCES:
      return ProbeOutcome::unusable;
    case ENOMEM:
    case EMFILE:
    case ENFILE:
    case ENOSPC:  // the card's memory is full
      return ProbeOutcome::put_off;
    default:
      return ProbeOutcome::failed;
  }
}

void* map_probe_buffer(const ProbedDevice& device, std::uint64_t offset) {
  void* memory = mmap(nullptr, probe_buffer_size, PROT_READ | PROT_WRITE, MAP_SHARED, device.file().get(),
                      static_cast<off_t>(offset));
  if (memory == MAP_FAILED) fail_probe_call("map a buffer of", device.path());
  return memory;
}

}  // namespace

ProbeData random_probe_data() {
  ProbeData data(probe_buffer_size / sizeof(std::uint32_t));
  // The seed is not from std::random_device, which would keep the program from running on glibc before 2.36.
  std::ranges::generate(data, std::mt19937(std::hash<std::string>()(random_id())));
  return data;
}

void fail_probe_call(std::string_view operation, std::string_view path, int number) {
  throw ProbeEnd(outcome_of_errno(number), errno_text(operation, path, number));
}

ProbedDevice::ProbedDevice(const std::string& path) : path_(path) {
  file_ = Fd(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (file_) return;
  // Some accelerators admit one process at a time.
  if (errno == EBUSY) throw ProbeEnd(ProbeOutcome::put_off, errno_text("open", path));
  fail_probe_call("open", path);
}

int ProbedDevice::try_call(unsigned long request, void* arguments) const {
  while (ioctl(file_.get(), request, arguments) < 0) {
    if (errno != EINTR && errno != EAGAIN) return errno;
  }
  return 0;
}

void ProbedDevice::call(unsigned long request, void* arguments, std::string_view operation) const {
  if (const int error = try_call(request, arguments); error != 0) fail_probe_call(operation, path_, error);
}

std::string ProbedDevice::driver_name() const {
  std::array<char, 64> name{};
  drm_version version{.name_len = name.size() - 1, .name = name.data()};
  call(DRM_IOCTL_VERSION, &version, "ask for the driver of");
  return name.data();
}

ProbedDevice ProbedDevice::share_buffer(std::uint32_t handle) const {
  drm_prime_handle prime{.handle = handle, .flags = DRM_RDWR | DRM_CLOEXEC, .fd = -1};
  call(DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime, "share a buffer of");
  return {Fd(prime.fd), path_};
}

void ProbedDevice::close_buffer(std::uint32_t handle) const {
  drm_gem_close buffer{.handle = handle};
  call(DRM_IOCTL_GEM_CLOSE, &buffer, "free a buffer of");
}

void ProbedDevice::write_buffer(std::uint64_t offset, const ProbeData& data) const {
  void* memory = map_probe_buffer(*this, offset);
  std::memcpy(memory, data.data(), probe_buffer_size);
  // The processor holds back writes to a card's memory to combine them, so a memory barrier has to flush them.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  munmap(memory, probe_buffer_size);
}

void ProbedDevice::expect_in_buffer(std::uint64_t offset, const ProbeData& expected, std::string_view work) const {
  ProbeData found(expected.size());
  void* memory = map_probe_buffer(*this, offset);
  std::memcpy(found.data(), memory, probe_buffer_size);
  munmap(memory, probe_buffer_size);
  const auto [wrong, right] = std::ranges::mismatch(found, expected);
  if (wrong == found.end()) return;
  throw Error(fmt::format("{} on {} gave wrong data: {:#010x} at byte {}, and not {:#010x}", work, quote(path_), *wrong,
                          (wrong - found.begin()) * sizeof(std::uint32_t), *right));
}

}  // namespace gpuslot
