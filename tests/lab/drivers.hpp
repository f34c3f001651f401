// What the parts of libkfd-standin.so share. Each answer to a call is an errno, or 0.
//
// Besides dead-NODE and hung-NODE, these files of the lab's set the state of a card. Only real work sees the first two.
//   stalled-NODE  its engines finish nothing, so whoever waits for them blocks
//   corrupt-NODE  its engines get one bit wrong
//   wedged-NODE   i915 or xe has given it up
//   full-NODE     i915 or xe has no memory left on it
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace standin {

constexpr std::size_t page_size = 4096;

template <typename Arguments>
Arguments& as(void* pointer) {
  return *static_cast<Arguments*>(pointer);
}

template <typename Item>
Item* at(std::uint64_t address) {
  return reinterpret_cast<Item*>(address);  // NOLINT(performance-no-int-to-ptr): the kernel's interface
}

bool has_state(const std::string& state, const std::string& node);
/// The first word of a file in the sysfs directory of the node's card, or "".
std::string card_attribute(const std::string& node, const std::string& name);

enum class Place { host, card };

class Buffer {
 public:
  /// The host's memory is blank. The card's has what its last user left there, unless it is `known_clear`.
  Buffer(std::string node_name, std::size_t bytes, Place place, bool known_clear = false);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  /// These two give the engines work, which has no effect until someone waits for it.
  void clear();
  void move(Place place);
  void wait();
  [[nodiscard]] int memory() const { return memory_; }

  const std::string node;
  const std::size_t size;
  std::uint64_t domains = 0;  ///< amdgpu's preferred ones
  std::uint64_t flags = 0;
  bool moves_when_pinned = false;
  bool has_offset = false;

 private:
  void replace_memory(const std::string& content);

  Place place_;
  int memory_ = -1;
  std::optional<std::string> result_;  ///< of the work that is under way
};

/// One opening of a node.
struct Client {
  std::string node;
  std::string driver;
  std::map<std::uint32_t, std::shared_ptr<Buffer>> buffers;
  std::uint32_t last_handle = 0;

  std::uint32_t add(std::shared_ptr<Buffer> buffer);
  [[nodiscard]] Buffer* find(std::uint32_t handle) const;
  /// Where the buffer is to be mapped from.
  int give_offset(std::uint32_t handle, unsigned long long& offset) const;
};

std::shared_ptr<Client> new_client(const std::string& node);
void remember(int file, std::shared_ptr<Client> client);
std::shared_ptr<Client> client_of(int file);
/// The buffer behind a dma-buf.
std::shared_ptr<Buffer> shared_buffer(int file);

int answer_drm(Client& client, unsigned long request, void* call);
/// Nothing if the file is no dma-buf of ours.
std::optional<int> begin_cpu_access(int file, void* call);
/// The file to map in the place of the node, or -1.
int memory_to_map(const Client& client, off_t offset, std::size_t size, int flags);

int answer_amdgpu(Client& client, unsigned long request, void* call);
int answer_i915(Client& client, unsigned long request, void* call);
int answer_xe(Client& client, unsigned long request, void* call);

int answer_kfd(unsigned long request, void* call);
bool is_hidden_topology_file(const char* path);

}  // namespace standin
