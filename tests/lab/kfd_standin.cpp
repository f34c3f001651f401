// Preloaded under the real ROCm runtime, this answers for the KFD driver well enough to list GPUs.
// For the built-in probe it also imports and maps buffers of amdgpu's.
// It keeps the kernel's rules that decide what a container sees, and asks the real device cgroup for them:
//   1. a GPU's topology files give EPERM on read if the cgroup denies its render node;
//   2. a process gets an aperture on every GPU that the cgroup allows, whether or not it has the node;
//   3. a memory policy is refused on a GPU whose render node the process has not opened and acquired.
#include <drm/amdgpu_drm.h>
#include <fcntl.h>
#include <linux/kfd_ioctl.h>

#include <algorithm>
#include <mutex>
#include <span>
#include <sstream>

#include "drivers.hpp"
#include "standin.hpp"

namespace standin {
namespace {

constexpr std::uint64_t lowest_address = 0x4000;
constexpr std::uint64_t highest_address = (1ULL << 47) - 1;
constexpr std::string_view nodes = "/sys/devices/virtual/kfd/kfd/topology/nodes/";
constexpr std::string_view nodes_by_class = "/sys/class/kfd/kfd/topology/nodes/";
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

std::string render_node(int node) {
  std::istringstream properties = node_file(node, "properties");
  for (std::string key, value; properties >> key >> value;) {
    if (key == "drm_render_minor") return "renderD" + value;
  }
  return "";
}

/// The render node of the GPU with this id, or "" if the process is not offered one.
std::string offered_node(unsigned id) {
  for (int node = 0; node < most_nodes && id != 0; ++node) {
    if (gpu_id(node) == id) return is_denied(render_node(node)) ? "" : render_node(node);
  }
  return "";
}

/// What ROCm allocates has no buffer.
struct Allocation {
  std::shared_ptr<Buffer> buffer;
  std::uint64_t address = 0;
};

struct Process {
  std::mutex lock;
  std::map<unsigned, std::shared_ptr<Client>> address_spaces;  ///< by the GPU's id
  std::map<std::uint64_t, Allocation> allocations;

  std::uint64_t add(unsigned gpu, Allocation allocation) {
    const std::uint64_t handle = std::uint64_t{gpu} << 32 | (allocations.size() + 1);
    allocations[handle] = std::move(allocation);
    return handle;
  }
};

int list_apertures(kfd_ioctl_get_process_apertures_new_args& call) {
  constexpr std::uint64_t lds = 1ULL << 48;
  constexpr std::uint64_t scratch = 2ULL << 48;
  std::vector<kfd_process_device_apertures> apertures;
  unsigned node_count = 0;
  for (int node = 0; node < most_nodes; ++node) {
    if (access((std::string(nodes) + std::to_string(node)).c_str(), F_OK) < 0) continue;
    ++node_count;
    if (gpu_id(node) == 0 || is_denied(render_node(node))) continue;
    apertures.push_back(
        {lds, lds + UINT32_MAX, scratch, scratch + UINT32_MAX, lowest_address, highest_address, gpu_id(node)});
  }
  if (call.num_of_nodes > node_count) return EINVAL;
  if (call.num_of_nodes != 0) {
    apertures.resize(std::min<std::size_t>(apertures.size(), call.num_of_nodes));
    std::ranges::copy(apertures, at<kfd_process_device_apertures>(call.kfd_process_device_apertures_ptr));
  }
  call.num_of_nodes = static_cast<unsigned>(apertures.size());
  return 0;
}

int acquire_vm(Process& process, const kfd_ioctl_acquire_vm_args& call) {
  const auto client = client_of(static_cast<int>(call.drm_fd));
  if (!client || client->node != offered_node(call.gpu_id)) return EINVAL;
  return process.address_spaces.emplace(call.gpu_id, client).first->second == client ? 0 : EBUSY;
}

int import_buffer(Process& process, kfd_ioctl_import_dmabuf_args& call) {
  const auto buffer = shared_buffer(static_cast<int>(call.dmabuf_fd));
  if (!buffer || buffer->node != offered_node(call.gpu_id)) return EINVAL;
  if (!process.address_spaces.contains(call.gpu_id)) return ENODEV;
  if ((buffer->domains & (AMDGPU_GEM_DOMAIN_VRAM | AMDGPU_GEM_DOMAIN_GTT)) == 0) return EINVAL;
  call.handle = process.add(call.gpu_id, {buffer, call.va_addr});
  return 0;
}

/// Linux 6.1 moves an imported buffer here, and later kernels already when it is imported.
int map_to_gpus(Process& process, kfd_ioctl_map_memory_to_gpu_args& call) {
  if (call.n_devices == 0 || call.n_success > call.n_devices) return EINVAL;
  if (!process.allocations.contains(call.handle)) return ENOMEM;
  for (const unsigned gpu : std::span(at<unsigned>(call.device_ids_array_ptr), call.n_devices)) {
    if (!process.address_spaces.contains(gpu)) return EINVAL;
  }
  if (const auto& [buffer, address] = process.allocations[call.handle]; buffer) {
    if (address % page_size != 0 || address < lowest_address || address + buffer->size > highest_address) return EINVAL;
    const bool is_integrated = card_attribute(buffer->node, "mem_info_vram_vendor").empty();
    buffer->move((buffer->domains & AMDGPU_GEM_DOMAIN_VRAM) != 0 && !is_integrated ? Place::card : Place::host);
    buffer->wait();
  }
  call.n_success = call.n_devices;
  return 0;
}

}  // namespace

bool is_hidden_topology_file(const char* path) {
  for (const std::string_view folder : {nodes, nodes_by_class}) {
    if (std::string_view(path).starts_with(folder)) return is_denied(render_node(std::stoi(path + folder.size())));
  }
  return false;
}

int answer_kfd(unsigned long request, void* call) {
  // ROCm's threads go on calling while the program exits.
  static Process& process = *new Process;
  std::unique_lock held(process.lock);
  switch (request) {
    case AMDKFD_IOC_GET_VERSION:
      as<kfd_ioctl_get_version_args>(call) = {1, 11};
      break;
    case AMDKFD_IOC_GET_PROCESS_APERTURES_NEW:
      return list_apertures(as<kfd_ioctl_get_process_apertures_new_args>(call));
    case AMDKFD_IOC_ACQUIRE_VM:
      return acquire_vm(process, as<kfd_ioctl_acquire_vm_args>(call));
    case AMDKFD_IOC_SET_MEMORY_POLICY:
      return process.address_spaces.contains(as<kfd_ioctl_set_memory_policy_args>(call).gpu_id) ? 0 : ESRCH;
    case AMDKFD_IOC_ALLOC_MEMORY_OF_GPU: {
      auto& allocation = as<kfd_ioctl_alloc_memory_of_gpu_args>(call);
      allocation.handle = process.add(allocation.gpu_id, {});
      allocation.mmap_offset = 0;
      break;
    }
    case AMDKFD_IOC_IMPORT_DMABUF:
      return import_buffer(process, as<kfd_ioctl_import_dmabuf_args>(call));
    case AMDKFD_IOC_MAP_MEMORY_TO_GPU:
      return map_to_gpus(process, as<kfd_ioctl_map_memory_to_gpu_args>(call));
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
      held.unlock();
      usleep(1000);
      break;
    default:
      break;
  }
  return 0;
}

}  // namespace standin
