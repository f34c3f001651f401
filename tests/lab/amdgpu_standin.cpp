// Answers for amdgpu's buffers. It accepts only what both Linux 6.1 and the newest kernels do.
#include <drm/amdgpu_drm.h>

#include <cerrno>
#include <cstdlib>

#include "drivers.hpp"

namespace standin {
namespace {

std::uint64_t card_bytes(const Client& client, const char* name) {
  return std::strtoull(card_attribute(client.node, name).c_str(), nullptr, 10);
}

int create_amdgpu_buffer(Client& client, drm_amdgpu_gem_create& call) {
  constexpr std::uint64_t known_flags = AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED | AMDGPU_GEM_CREATE_NO_CPU_ACCESS |
                                        AMDGPU_GEM_CREATE_CPU_GTT_USWC | AMDGPU_GEM_CREATE_VRAM_CLEARED |
                                        AMDGPU_GEM_CREATE_EXPLICIT_SYNC;
  auto [size, alignment, domains, flags] = call.in;
  if ((flags & ~known_flags) != 0 || (domains & ~AMDGPU_GEM_DOMAIN_MASK) != 0 || size == 0) return EINVAL;
  size = (size + page_size - 1) / page_size * page_size;
  const bool fits = card_bytes(client, "mem_info_vram_used") + size <= card_bytes(client, "mem_info_vram_total");
  if (domains == AMDGPU_GEM_DOMAIN_VRAM && !fits) domains |= AMDGPU_GEM_DOMAIN_GTT;
  const Place place = (domains & AMDGPU_GEM_DOMAIN_VRAM) != 0 && fits ? Place::card : Place::host;
  // From Linux 6.10 a cleared buffer can be made of blocks that are clear already, and then no engine works.
  const auto buffer = std::make_shared<Buffer>(client.node, size, place, (flags & AMDGPU_GEM_CREATE_VRAM_CLEARED) != 0);
  if (buffer->memory() < 0) return errno;
  buffer->domains = domains;
  buffer->flags = flags;
  call = {};
  call.out.handle = client.add(buffer);
  return 0;
}

int give_amdgpu_offset(const Client& client, drm_amdgpu_gem_mmap& call) {
  const Buffer* buffer = client.find(call.in.handle);
  if (buffer != nullptr && (buffer->flags & AMDGPU_GEM_CREATE_NO_CPU_ACCESS) != 0) return EPERM;
  return client.give_offset(call.in.handle, call.out.addr_ptr);
}

int operate(const Client& client, const drm_amdgpu_gem_op& call) {
  Buffer* buffer = client.find(call.handle);
  if (buffer == nullptr) return ENOENT;
  switch (call.op) {
    case AMDGPU_GEM_OP_GET_GEM_CREATE_INFO:
      *at<drm_amdgpu_gem_create_in>(call.value) = {buffer->size, page_size, buffer->domains, buffer->flags};
      return 0;
    case AMDGPU_GEM_OP_SET_PLACEMENT:  // This alone moves nothing.
      buffer->domains = call.value & (AMDGPU_GEM_DOMAIN_VRAM | AMDGPU_GEM_DOMAIN_GTT | AMDGPU_GEM_DOMAIN_CPU);
      return 0;
    default:
      return EINVAL;
  }
}

}  // namespace

int answer_amdgpu(Client& client, unsigned long request, void* call) {
  if (request == DRM_IOCTL_AMDGPU_GEM_CREATE) return create_amdgpu_buffer(client, as<drm_amdgpu_gem_create>(call));
  if (request == DRM_IOCTL_AMDGPU_GEM_MMAP) return give_amdgpu_offset(client, as<drm_amdgpu_gem_mmap>(call));
  // Newer headers have made this struct longer, and the kernel takes either.
  if (_IOC_NR(request) == DRM_COMMAND_BASE + DRM_AMDGPU_GEM_OP && _IOC_SIZE(request) >= 16)
    return operate(client, as<drm_amdgpu_gem_op>(call));
  return EINVAL;
}

}  // namespace standin
