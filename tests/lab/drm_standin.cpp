// Answers for the core of DRM, under render and accel nodes, and keeps the buffers of all its drivers.
#include <drm/drm.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <filesystem>
#include <mutex>

#include "drivers.hpp"
#include "standin.hpp"

namespace standin {
namespace {

constexpr int offset_shift = 32;

struct OpenFiles {
  std::mutex lock;
  std::map<int, std::shared_ptr<Client>> clients;
  std::map<ino_t, std::shared_ptr<Buffer>> shared;
};

/// Never destroyed, as ROCm's threads go on calling while the program exits.
OpenFiles& open_files() {
  static OpenFiles& files = *new OpenFiles;
  return files;
}

std::string device_directory(const std::string& node) {
  return (node.starts_with("accel") ? "/sys/class/accel/" : "/sys/class/drm/") + node + "/device";
}

std::string link_name(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::canonical(path, ignored).filename();
}

bool is_partition(const std::string& node) { return link_name(device_directory(node)).starts_with("amdgpu_xcp"); }

std::string driver_of(const std::string& node) {
  if (is_partition(node)) return "amdgpu";
  const std::string driver = link_name(device_directory(node) + "/driver");
  if (driver == "nvidia") return "nvidia-drm";
  // A container does not see the simulated PCI devices.
  return driver.empty() ? "stand-in" : driver;
}

int tell_version(const Client& client, drm_version& call) {
  call.version_major = client.driver == "amdgpu" ? 3 : 1;
  call.version_minor = client.driver == "amdgpu" ? 49 : 0;
  call.version_patchlevel = 0;
  if (call.name != nullptr) client.driver.copy(call.name, call.name_len);
  call.name_len = client.driver.size();
  call.date_len = call.desc_len = 0;
  return 0;
}

int share(const Client& client, drm_prime_handle& call) {
  if ((call.flags & ~(DRM_CLOEXEC | DRM_RDWR)) != 0) return EINVAL;
  if (client.find(call.handle) == nullptr) return ENOENT;
  call.fd = memfd_create("dma-buf", MFD_CLOEXEC);
  struct stat status {};
  if (call.fd < 0 || fstat(call.fd, &status) < 0) return errno;
  const std::lock_guard held(open_files().lock);
  open_files().shared[status.st_ino] = client.buffers.at(call.handle);
  return 0;
}

}  // namespace

bool has_state(const std::string& state, const std::string& node) {
  return access(lab_file(state + "-" + node).c_str(), F_OK) == 0;
}

std::string card_attribute(const std::string& node, const std::string& name) {
  // The nodes of a card's partitions follow its own.
  std::string card = node;
  while (is_partition(card)) card = "renderD" + std::to_string(std::stoi(card.substr(card.find('D') + 1)) - 1);
  std::string word;
  std::ifstream(device_directory(card) + "/" + name) >> word;
  return word;
}

Buffer::Buffer(std::string node_name, std::size_t bytes, Place place, bool known_clear)
    : node(std::move(node_name)), size(bytes), place_(place) {
  replace_memory(std::string(size, place == Place::card && !known_clear ? 'x' : '\0'));
}

Buffer::~Buffer() { close(memory_); }

// A mapping that was made before keeps the old memory.
void Buffer::replace_memory(const std::string& content) {
  if (memory_ >= 0) close(memory_);
  memory_ = memfd_create("buffer", MFD_CLOEXEC);
  if (memory_ >= 0 && write(memory_, content.data(), size) != static_cast<ssize_t>(size)) std::abort();
}

void Buffer::clear() { result_ = std::string(size, '\0'); }

void Buffer::move(Place place) {
  if (place == place_) return;
  wait();
  place_ = place;
  result_ = std::string(size, '\0');
  if (pread(memory_, result_->data(), size, 0) != static_cast<ssize_t>(size)) std::abort();
}

void Buffer::wait() {
  if (!result_) return;
  while (has_state("stalled", node)) usleep(50'000);
  if (has_state("corrupt", node)) result_->back() ^= 1;
  replace_memory(*result_);
  result_.reset();
}

std::uint32_t Client::add(std::shared_ptr<Buffer> buffer) {
  buffers[++last_handle] = std::move(buffer);
  return last_handle;
}

Buffer* Client::find(std::uint32_t handle) const {
  return buffers.contains(handle) ? buffers.at(handle).get() : nullptr;
}

int Client::give_offset(std::uint32_t handle, unsigned long long& offset) const {
  if (find(handle) == nullptr) return ENOENT;
  find(handle)->has_offset = true;
  offset = std::uint64_t{handle} << offset_shift;
  return 0;
}

std::shared_ptr<Client> new_client(const std::string& node) {
  return std::make_shared<Client>(Client{node, driver_of(node)});
}

void remember(int file, std::shared_ptr<Client> client) {
  const std::lock_guard held(open_files().lock);
  open_files().clients[file] = std::move(client);
}

std::shared_ptr<Client> client_of(int file) {
  // We do not see a node being closed. Its number is still ours only if /dev/zero is behind it.
  struct stat status {};
  if (fstat(file, &status) < 0 || status.st_rdev != makedev(1, 5)) return nullptr;
  const std::lock_guard held(open_files().lock);
  return open_files().clients[file];
}

std::shared_ptr<Buffer> shared_buffer(int file) {
  struct stat status {};
  if (fstat(file, &status) < 0) return nullptr;
  const std::lock_guard held(open_files().lock);
  return open_files().shared[status.st_ino];
}

int answer_drm(Client& client, unsigned long request, void* call) {
  if (is_dead(client.node)) return ENODEV;
  if (client.driver == "xe" && has_state("wedged", client.node)) return ECANCELED;
  if (request == DRM_IOCTL_VERSION) return tell_version(client, as<drm_version>(call));
  if (request == DRM_IOCTL_PRIME_HANDLE_TO_FD) return share(client, as<drm_prime_handle>(call));
  if (request == DRM_IOCTL_GEM_CLOSE) return client.buffers.erase(as<drm_gem_close>(call).handle) == 1 ? 0 : EINVAL;
  if (client.driver == "amdgpu") return answer_amdgpu(client, request, call);
  if (client.driver == "i915") return answer_i915(client, request, call);
  if (client.driver == "xe") return answer_xe(client, request, call);
  return EINVAL;
}

std::optional<int> begin_cpu_access(int file, void* call) {
  const auto buffer = shared_buffer(file);
  if (!buffer) return std::nullopt;
  const std::uint64_t flags = as<dma_buf_sync>(call).flags;
  if ((flags & ~DMA_BUF_SYNC_VALID_FLAGS_MASK) != 0 || (flags & DMA_BUF_SYNC_RW) == 0) return EINVAL;
  if (buffer->moves_when_pinned) buffer->move(Place::card);
  buffer->wait();
  return 0;
}

int memory_to_map(const Client& client, off_t offset, std::size_t size, int flags) {
  const auto handle = static_cast<std::uint32_t>(offset >> offset_shift);
  Buffer* buffer = client.find(handle);
  if (buffer == nullptr || !buffer->has_offset || offset != off_t{handle} << offset_shift) return -1;
  if (size > buffer->size || (flags & MAP_TYPE) != MAP_SHARED) return -1;
  // A real driver waits at the first access.
  buffer->wait();
  return buffer->memory();
}

}  // namespace standin
