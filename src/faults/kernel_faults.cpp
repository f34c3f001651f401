#include "faults/kernel_faults.hpp"

#include <cerrno>
#include <set>

#include "faults/marking.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr int counted_format = 1;
constexpr std::size_t most_messages = 60;
constexpr std::size_t longest_kernel_message = 400;

/// The number of the last record that has counted, by card.
Json load_counted_records() {
  using Counted = std::map<std::string, std::uint64_t>;
  return attempt([] { return load_stored(paths::kernel_records, counted_format).at("cards").get<Counted>(); })
      .value_or(Counted{});
}

}  // namespace

KernelLog::KernelLog(std::optional<Duration> since) : file_(open(kernel_log_file, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (!since) return;
  // The kernel's clock stands still in suspend and is not steered, so it can be far from ours. A record of our own
  // shows how far.
  const std::string marker = "gpuslot: reading the log for a verdict, " + random_id().substr(0, 8);
  const std::string line = fmt::format("<15>{}\n", marker);
  std::ignore = write(Fd(open(kernel_log_file, O_WRONLY | O_APPEND | O_CLOEXEC)).get(), line.data(), line.size());
  const Duration now = uptime();
  read_more();
  const auto ours = std::ranges::find(records_, marker, &KernelRecord::text);
  start_ = *since + (ours == records_.end() ? Duration(0) : ours->time - now);
}

void KernelLog::read_more() {
  std::string text;
  std::array<char, 16384> buffer;
  // A card that floods the log must not keep us reading.
  while (file_ && text.size() < 64 * mebibyte) {
    const ssize_t length = read(file_.get(), buffer.data(), buffer.size());
    if (length < 0 && errno == EPIPE) continue;  // older records were overwritten meanwhile
    if (length <= 0) break;
    text.append(buffer.data(), static_cast<std::size_t>(length));
  }
  std::ranges::move(parse_kernel_records(text), std::back_inserter(records_));
}

std::vector<KernelRecord> KernelLog::take_new(const GpuId& card) {
  Json counted = load_counted_records();
  const Json last = member(counted, card.str().c_str());
  std::vector<KernelRecord> fresh;
  std::ranges::copy_if(records_, std::back_inserter(fresh), [&](const KernelRecord& record) {
    return last.is_null() ? record.time >= start_ : record.number > last.get<std::uint64_t>();
  });
  if (records_.empty() || (fresh.empty() && !last.is_null())) return {};
  counted[card.str()] = records_.back().number;
  warn_on_error([&] {
    replace_file(paths::kernel_records, dump_json({{"format", counted_format}, {"cards", counted}}));
  });
  return fresh;
}

Selection KernelLog::mark_faults(const Inventory& inventory, const Selection& gpus) {
  Selection marked;
  with_operator_lock([&] {
    read_more();
    std::set<GpuId> cards;
    for (const std::size_t index : gpus) {
      const Gpu& gpu = inventory.gpus[index];
      const std::string fatal =
          cards.insert(gpu.id.card()).second ? find_fatal_record(take_new(gpu.id.card()), gpu) : "";
      if (fatal.empty()) continue;
      const Selection whole = inventory.find({gpu.id.card()});
      mark_unhealthy(inventory, whole, "the kernel says: " + fatal.substr(0, longest_kernel_message));
      marked.insert(marked.end(), whole.begin(), whole.end());
    }
  });
  return marked;
}

void KernelLog::forgive(const Inventory& inventory, const Selection& gpus) {
  read_more();
  for (const std::size_t gpu : gpus) take_new(inventory.gpus[gpu].id.card());
}

Strings KernelLog::messages_about(const Inventory& inventory, const Selection& gpus) {
  read_more();
  Strings lines;
  for (const KernelRecord& record : records_) {
    const auto is_its = [&](std::size_t gpu) { return is_about(record, inventory.gpus[gpu]); };
    if (record.time < start_ || std::ranges::none_of(gpus, is_its)) continue;
    lines.push_back(
        fmt::format("[{:.3f}] {}", in_seconds(record.time), printable(record.text.substr(0, longest_kernel_message))));
  }
  // The first show the cause, and the last the outcome.
  if (const std::size_t count = lines.size(); count > most_messages) {
    constexpr auto kept = static_cast<std::ptrdiff_t>(most_messages / 2);
    lines.insert(lines.erase(lines.begin() + kept, lines.end() - kept),
                 fmt::format("({} more are left out)", count - most_messages));
  }
  return lines;
}

}  // namespace gpuslot
