#include "observe/use.hpp"

#include "hardware/drm_clients.hpp"
#include "hardware/vendor.hpp"
#include "hardware/vfio.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr int graphics_use_format = 1;
/// The most memory that a driver is taken to keep for itself. Any more that no process accounts for is a finished
/// job's, and is yet to be freed.
constexpr std::uint64_t most_driver_memory = std::uint64_t{1} << 30;

/// The memory that each card has in use while nobody works on it: its driver's own, and a desktop's. That is 285 MiB on
/// some idle compute cards, so only a rise above this level justifies reading every process's descriptors.
/// Losing the file that stores these levels costs only time.
struct IdleMemory {
  int format = 1;
  std::uint64_t pid_namespace = 0;             ///< the namespace of `setup`, whose pids are those of the drivers
  std::map<std::string, std::uint64_t> bytes;  ///< by the GPU's id

  [[nodiscard]] bool is_of_our_namespace() const { return pid_namespace == 0 || pid_namespace == our_namespace("pid"); }
};
GPUSLOT_JSON_FIELDS(IdleMemory, format, pid_namespace, bytes)

/// Returns the stored idle memory. One pick asks several times, so the file is read only when it has changed.
IdleMemory load_idle_memory() {
  static FileVersion version;
  static IdleMemory idle;
  const FileVersion now = version_of(paths::idle_memory);
  if (now == version) return idle;
  const Json json = load_if_stored(paths::idle_memory, IdleMemory{}.format);
  const auto read = [&] { return json.is_null() ? IdleMemory{} : json.get<IdleMemory>(); };
  idle = attempt("read the cards' idle memory", read).value_or(IdleMemory{});
  version = now;
  return idle;
}

void store_idle_memory(const IdleMemory& idle) {
  attempt("note the cards' idle memory", [&] { replace_file(paths::idle_memory, dump_json(idle)); });
}

/// The memory in use, by GPU.
using CardMemory = std::map<std::size_t, std::uint64_t>;

UseQuery query_for(const Inventory& inventory, Selection wanted) {
  return {inventory.gpus, std::move(wanted), inventory.settings.health.foreign_memory};
}

bool runs_program(pid_t pid, const std::string& path) {
  std::array<char, 4096> target{};
  // Only root and a process's owner may see which file the process runs. Other users go by the process's name.
  if (readlink(fmt::format("/proc/{}/exe", pid).c_str(), target.data(), target.size() - 1) < 0)
    return read_proc(pid, "comm") == basename(path).substr(0, 15);
  const std::string file = real_path(path).value_or(path);
  return target.data() == file || target.data() == file + " (deleted)";
}

/// Takes out the use of the daemons that `health.foreign_except` names.
void drop_excepted(const Inventory& inventory, std::vector<GpuUse>& uses) {
  for (const auto& daemon : inventory.settings.health.foreign_except) {
    std::erase_if(uses, [&](const GpuUse& use) {
      if (!daemon.starts_with('/')) return is_in_cgroup(use.pid, "/" + daemon);
      return is_in_cgroup(use.pid, daemon) || runs_program(use.pid, daemon);
    });
  }
}

std::vector<GpuUse> find_compute_use(const UseQuery& query) {
  std::vector<GpuUse> uses;
  for (const Vendor& vendor : vendors()) {
    UseQuery theirs = query;
    std::erase_if(theirs.wanted, [&](std::size_t gpu) { return query.gpus[gpu].vendor != vendor.name; });
    if (vendor.find_use == nullptr || theirs.wanted.empty()) continue;
    for (GpuUse& use : vendor.find_use(theirs)) uses.push_back(std::move(use));
  }
  return uses;
}

/// Returns the cards that have enough memory in use for a graphics program, and no compute work to explain that memory.
CardMemory loaded_cards(const UseQuery& query, const std::vector<GpuUse>& compute) {
  CardMemory cards;
  for (const std::size_t index : query.wanted) {
    const Gpu& gpu = query.gpus[index];
    const auto memory_in_use = vendor_of(gpu).memory_in_use;
    const auto explains_it = [&](const GpuUse& use) { return use.gpu == index && !has_finished(use.pid); };
    const std::uint64_t bytes = gpu.card && memory_in_use != nullptr ? memory_in_use(gpu) : 0;
    if (bytes >= query.least_memory && std::ranges::none_of(compute, explains_it)) cards[index] = bytes;
  }
  return cards;
}

/// Finds the graphics use of the cards whose memory has risen above its idle level, which is slow. Updates those cards'
/// levels in `idle` from what the search finds.
std::vector<GpuUse> find_graphics_use(const UseQuery& query, const CardMemory& cards, IdleMemory& idle) {
  Selection risen;
  for (const auto& [gpu, bytes] : cards) {
    if (bytes >= idle.bytes[query.gpus[gpu].id.str()] + query.least_memory) risen.push_back(gpu);
  }
  std::vector<GpuUse> uses;
  CardMemory at_work;
  CardMemory harmless;
  for (const DrmClient& client : find_drm_clients(query.gpus, risen)) {
    const bool is_use = !client.display_server && client.memory >= query.least_memory;
    if (is_use) {
      at_work[client.gpu] += client.memory;
      uses.push_back({client.gpu, client.pid, memory_text(client.memory)});
    } else {
      harmless[client.gpu] += client.memory;
    }
  }
  for (const std::size_t gpu : risen) {
    const std::uint64_t rest = cards.at(gpu) - std::min(cards.at(gpu), at_work[gpu]);
    idle.bytes[query.gpus[gpu].id.str()] = std::min(rest, harmless[gpu] + most_driver_memory);
  }
  return uses;
}

void add_published_use(const Inventory& inventory, const Selection& gpus, const Selection& asked,
                       std::vector<GpuUse>& uses) {
  const auto text = gpus.empty() ? std::nullopt : read_file(paths::graphics_use, mebibyte);
  if (!text) return;
  const Json published = parse_stored(*text, paths::graphics_use, graphics_use_format);
  for (const Json& entry : published.at("uses")) {
    const auto process = ProcessId::parse(text_member(entry, "process"));
    for (const std::size_t gpu : gpus) {
      // A library has just been asked about this GPU, and its answer is newer than the stored one.
      if (member(entry, "from_library") == true && contains(asked, gpu)) continue;
      if (entry.at("gpu") == inventory.gpus[gpu].id.str() && process && is_alive(*process)) {
        uses.push_back({gpu, process->pid, entry.at("what")});
      }
    }
  }
}

}  // namespace

VendorUsage (*ask_linked_libraries)(const UseQuery&) = nullptr;

std::vector<GpuUse> find_use(const Inventory& inventory, const Selection& wanted, const UseSearch& search,
                             VendorUsage& usage) {
  if (wanted.empty()) return {};
  UseQuery query = query_for(inventory, wanted);
  query.wants_memory = search.wants_memory;
  if (search.ask_libraries != nullptr) usage = search.ask_libraries(query);
  std::vector<GpuUse> uses = find_compute_use(query);
  drop_excepted(inventory, uses);
  drop_excepted(inventory, usage.uses);
  if (search.depth == UseSearch::Depth::compute) {
    uses.insert(uses.end(), usage.uses.begin(), usage.uses.end());
    return uses;
  }
  const bool is_pick = search.depth == UseSearch::Depth::pick;
  const CardMemory cards = loaded_cards(query, is_pick ? uses : std::vector<GpuUse>{});
  if (!cards.empty()) {
    IdleMemory idle = load_idle_memory();
    const auto before = idle.bytes;
    for (GpuUse& use : find_graphics_use(query, cards, idle)) uses.push_back(std::move(use));
    if (search.may_note && idle.bytes != before && is_real_root() && idle.is_of_our_namespace())
      store_idle_memory(idle);
  }
  uses.insert(uses.end(), usage.uses.begin(), usage.uses.end());
  std::ranges::move(find_vfio_use(query), std::back_inserter(uses));
  Selection noted = without(wanted, [&](std::size_t gpu) {
    return !cards.contains(gpu) && !inventory.gpus[gpu].vfio && !vendor_of(inventory.gpus[gpu]).use_needs_library;
  });
  if (is_pick) add_published_use(inventory, noted, usage.asked, uses);
  drop_excepted(inventory, uses);
  return uses;
}

bool has_finished(pid_t pid) { return is_ending(pid) && shares_pids_with_drivers(); }

bool shares_pids_with_drivers() { return load_idle_memory().is_of_our_namespace(); }

std::uint64_t idle_memory_of(const Inventory& inventory, const Gpu& gpu) {
  if (const std::uint64_t noted = load_idle_memory().bytes[gpu.id.str()]; noted > 0) return noted;
  const auto memory_in_use = vendor_of(gpu).memory_in_use;
  if (memory_in_use == nullptr || !gpu.card) return 0;
  // No level is stored for this card. One is stored once the idle memory is as high as the threshold for foreign use,
  // so that threshold bounds the answer.
  const HealthSettings& health = inventory.settings.health;
  return std::min({memory_in_use(gpu), most_driver_memory, health.foreign ? health.foreign_memory : UINT64_MAX});
}

void note_idle_memory(const Inventory& inventory) {
  IdleMemory idle = load_idle_memory();
  idle.pid_namespace = our_namespace("pid");
  const UseQuery query = query_for(inventory, inventory.settings.health.foreign ? inventory.offered() : Selection{});
  find_graphics_use(query, loaded_cards(query, find_compute_use(query)), idle);
  store_idle_memory(idle);
}

void publish_use(const Inventory& inventory, const VendorUsage& usage) {
  const UseQuery query = query_for(inventory, inventory.offered());
  const std::vector<GpuUse> compute = find_compute_use(query);
  // The idle levels are measured afresh, so that a level can fall. A busy card's level cannot be measured now, and
  // stays.
  IdleMemory idle = load_idle_memory();
  for (const std::size_t gpu : query.wanted) {
    if (std::ranges::count(compute, gpu, &GpuUse::gpu) == 0) idle.bytes.erase(inventory.gpus[gpu].id.str());
  }
  std::vector<GpuUse> found = find_graphics_use(query, loaded_cards(query, compute), idle);
  store_idle_memory(idle);
  found.insert(found.end(), usage.uses.begin(), usage.uses.end());
  std::ranges::move(find_vfio_use(query), std::back_inserter(found));
  Json uses = Json::array();
  for (const GpuUse& use : found) {
    // The process may have just ended.
    attempt("note a process that uses a GPU", [&] {
      uses.push_back({{"gpu", inventory.gpus[use.gpu].id.str()},
                      {"process", identify(use.pid).str()},
                      {"what", use.what},
                      {"from_library", use.from_library}});
    });
  }
  replace_file(paths::graphics_use, dump_json({{"format", graphics_use_format}, {"uses", uses}}));
}

}  // namespace gpuslot
