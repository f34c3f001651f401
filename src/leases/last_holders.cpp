#include "leases/last_holders.hpp"

#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

/// The file is an array of these records, indexed by GPU number. Each field is written by itself, with no lock.
struct HolderRecord {
  std::uint64_t failed_ms;
  std::uint64_t uid_plus_one;
};
constexpr std::size_t most_records = last_holders_size / sizeof(HolderRecord);

void write_field(const Lease& lease, std::size_t field, std::uint64_t value) {
  const Fd file = open_path(paths::last_holders, O_WRONLY | O_CREAT, 0644);
  for (const unsigned number : lease.held.numbers) {
    if (number >= most_records) continue;
    check(pwrite(file.get(), &value, sizeof value, static_cast<off_t>(number * sizeof(HolderRecord) + field)), "write",
          paths::last_holders);
  }
}

}  // namespace

std::vector<LastHolder> last_holders(const Inventory& inventory) {
  std::size_t count = 0;
  for (const Gpu& gpu : inventory.gpus) count = std::max<std::size_t>(count, gpu.number.value_or(0) + 1);
  std::vector<HolderRecord> records(std::min(count, most_records));
  const Fd file(open(paths::last_holders, O_RDONLY | O_CLOEXEC));
  if (!file && errno != ENOENT) fail_errno("open", paths::last_holders);
  if (file) check(read(file.get(), records.data(), records.size() * sizeof(HolderRecord)), "read", paths::last_holders);
  return mapped(inventory.gpus, [&](const Gpu& gpu) {
    if (!gpu.number || *gpu.number >= records.size()) return LastHolder{};
    const HolderRecord& record = records[*gpu.number];
    return LastHolder{
        Duration(record.failed_ms % (std::uint64_t{1} << 44)),
        record.uid_plus_one == 0 ? std::nullopt : std::optional(static_cast<uid_t>(record.uid_plus_one - 1))};
  });
}

void note_user(const Lease& lease) {
  write_field(lease, offsetof(HolderRecord, uid_plus_one), std::uint64_t{lease.holder.uid} + 1);
}

void note_result(const Lease& lease, bool failed) {
  write_field(lease, offsetof(HolderRecord, failed_ms), failed ? uptime().count() : 0);
}

}  // namespace gpuslot
