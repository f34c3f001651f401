#include "faults/kernel_faults.hpp"

#include <poll.h>

#include <cerrno>

#include "faults/fault_log.hpp"
#include "faults/marking.hpp"
#include "hardware/vendor.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr int counted_format = 1;
constexpr std::size_t most_messages = 60;
constexpr std::size_t longest_kernel_message = 400;
/// How long a measurement of the kernel's clock against our uptime is used. The two drift apart by less than a second
/// in this time.
constexpr Duration clock_lead_lasts = std::chrono::hours(1);

/// The stored outcome of this boot's records. Cards are named by their addresses.
struct Counted {
  std::map<std::string, std::uint64_t> cards;  ///< the number of the last record that has counted
  Strings given_up;
  std::map<std::string, std::string> overruled;
  std::int64_t clock_lead_ms = 0;
  std::optional<Duration> clock_read_ms;  ///< the uptime at which the lead was measured
  Duration suspended_ms{};                ///< how long the host had been suspended by that measurement
};
GPUSLOT_JSON_FIELDS(Counted, cards, given_up, overruled, clock_lead_ms, clock_read_ms, suspended_ms)

Counted load_counted() {
  if (!exists(paths::kernel_records)) return {};
  const auto load = [] {
    Json json = Counted{};
    json.update(load_stored(paths::kernel_records, counted_format));
    return json.get<Counted>();
  };
  return attempt("read which of the kernel's records have counted", load).value_or(Counted{});
}

/// Stores the outcome, and only warns if that fails. The caller must hold the operator's lock.
void store_counted(const Counted& counted) {
  Json json{{"format", counted_format}};
  json.update(Json(counted));
  warn_on_error([&] { replace_from_reserve(paths::kernel_records, dump_json(json)); });
}

std::string card_name(const Gpu& gpu) { return gpu.id.card().str(); }

/// Returns one GPU for each card that these GPUs are on.
GpuRefs cards_among(const Inventory& inventory, const Selection& gpus) {
  GpuRefs cards;
  for (const std::size_t index : gpus) {
    const Gpu& gpu = inventory.gpus[index];
    if (std::ranges::none_of(cards, [&](const Gpu* card) { return card->id.same_card(gpu.id); })) cards.push_back(&gpu);
  }
  return cards;
}

CardNews uncounted_news(const std::vector<KernelRecord>& records, const Counted& counted, const Gpu& card) {
  const auto last = counted.cards.find(card_name(card));
  return read_news(
      {last == counted.cards.end() ? records.begin()
                                   : std::ranges::upper_bound(records, last->second, {}, &KernelRecord::number),
       records.end()},
      card);
}

void lift_kernels_marks(const Inventory& inventory, const Selection& gpus) {
  const Selection marked =
      without(gpus, [&](std::size_t gpu) { return !unhealthy_mark(inventory, {gpu}).value_or(Mark{}).by_kernel; });
  if (marked.empty()) return;
  set_unhealthy(inventory, marked, std::nullopt);
  log_health(inventory, Conditions(inventory.gpus.size()), marked, "the kernel says that it works again");
}

}  // namespace

KernelLog::KernelLog() : file_(open(kernel_log_file, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {}

std::size_t KernelLog::read_on() {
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
  return records_.size();
}

CardNews KernelLog::since(std::size_t place, const Gpu& gpu) const {
  return read_news(std::span(records_).subspan(place), gpu);
}

// The kernel's clock stands still in suspend and is not steered, so it can be far from our uptime. To measure the gap,
// this function writes a record of its own and reads it back. It reads through a second KernelLog, as our callers have
// pointers into `records_`.
Duration KernelLog::uptime_of(const KernelRecord& record) {
  if (clock_lead_) return record.time - *clock_lead_;
  with_operator_lock([&] {
    Counted counted = load_counted();
    const Duration suspended = uptime() - time_awake();
    if (!counted.clock_read_ms || uptime() > *counted.clock_read_ms + clock_lead_lasts ||
        suspended > counted.suspended_ms + std::chrono::seconds(1)) {
      KernelLog tail;
      lseek(tail.file_.get(), 0, SEEK_END);
      const std::string marker = "gpuslot: reading the log's clock, " + random_id().substr(0, 8);
      const std::string line = fmt::format("<15>{}\n", marker);
      std::ignore = write(Fd(open(kernel_log_file, O_WRONLY | O_APPEND | O_CLOEXEC)).get(), line.data(), line.size());
      const Duration now = uptime();
      tail.read_on();
      const auto ours = std::ranges::find(tail.records_, marker, &KernelRecord::text);
      counted.clock_lead_ms = (ours == tail.records_.end() ? -suspended : ours->time - now).count();
      counted.clock_read_ms = now;
      counted.suspended_ms = suspended;
      store_counted(counted);
    }
    clock_lead_ = Duration(counted.clock_lead_ms);
  });
  return record.time - clock_lead_.value_or(Duration(0));
}

Selection KernelLog::count(const Inventory& inventory) {
  read_on();
  // Usually there is nothing to count, so the first look is made without the lock.
  const Counted before = load_counted();
  GpuRefs overdue;
  const GpuRefs cards = without(cards_among(inventory, inventory.offered()), [&](const Gpu* card) {
    const CardNews news = uncounted_news(records_, before, *card);
    if (news.reset != nullptr && !is_young(news.reset)) overdue.push_back(card);
    return news.fault == nullptr && !news.is_cured && !contains(overdue, card);
  });
  Selection marked;
  if (cards.empty()) return marked;
  with_operator_lock([&] {
    Counted counted = load_counted();
    for (const Gpu* card : cards) {
      const CardNews news = uncounted_news(records_, counted, *card);
      const Selection whole = inventory.find({card->id.card()});
      const bool hangs = news.reset != nullptr && contains(overdue, card);
      if (news.is_cured) std::erase(counted.given_up, card_name(*card));
      if (hangs || news.is_final) add_once(counted.given_up, card_name(*card));
      const KernelRecord* cause = hangs && news.fault == nullptr ? news.reset : news.fault;
      if (cause != nullptr) {
        set_unhealthy(inventory, whole,
                      fmt::format("{}the kernel says: {}", cause == news.reset ? "its reset has not ended; " : "",
                                  cause->text.substr(0, longest_kernel_message)),
                      Evidence::kernel);
        marked.insert(marked.end(), whole.begin(), whole.end());
      } else if (news.is_cured) {
        lift_kernels_marks(inventory, whole);
      }
      std::uint64_t& last = counted.cards[card_name(*card)];
      last = std::max(last, news.reset != nullptr && !hangs ? news.reset->number - 1 : records_.back().number);
    }
    store_counted(counted);
    log_health(inventory, Conditions(inventory.gpus.size()), marked);
  });
  return marked;
}

void KernelLog::forgive(const Inventory& inventory, const Selection& gpus) {
  Counted counted = load_counted();
  read_on();
  for (const Gpu* card : cards_among(inventory, gpus)) {
    if (!records_.empty()) counted.cards[card_name(*card)] = records_.back().number;
    std::erase(counted.given_up, card_name(*card));
  }
  store_counted(counted);
}

bool KernelLog::is_resetting(const Inventory& inventory, const Selection& gpus) {
  read_on();
  return std::ranges::any_of(cards_among(inventory, gpus), [&](const Gpu* card) {
    return since(0, *card).reset != nullptr && is_young(uncounted_news(records_, load_counted(), *card).reset);
  });
}

void KernelLog::await_resets(const Inventory& inventory, const Selection& gpus, const std::function<bool()>& give_way) {
  // The wait needs its own deadline, since a card may begin one reset after another.
  const Duration deadline = uptime() + time_to_reset;
  while (is_resetting(inventory, gpus) && uptime() <= deadline) {
    if (give_way && give_way()) return;
    poll(nullptr, 0, 100);
  }
}

bool KernelLog::catch_up(const Inventory& inventory) {
  if (read_on() == 0) return false;
  count(inventory);
  const Counted counted = load_counted();
  bool is_resetting = false;
  bool is_unsettled = false;
  for (const Gpu* card : cards_among(inventory, inventory.offered())) {
    const CardNews news = uncounted_news(records_, counted, *card);
    is_resetting = is_resetting || news.reset != nullptr;
    is_unsettled = is_unsettled || is_young(news.bus_trouble);
  }
  if (!is_resetting && !is_unsettled) records_ = {};
  clock_lead_.reset();
  return is_resetting;
}

Strings KernelLog::messages_about(const Inventory& inventory, const Selection& gpus, Duration start) {
  read_on();
  const GpuRefs cards = cards_among(inventory, gpus);
  Strings lines;
  for (const KernelRecord& record : records_) {
    if (std::ranges::none_of(cards, [&](const Gpu* card) { return is_about(record, *card); }) ||
        uptime_of(record) < start)
      continue;
    lines.push_back(
        fmt::format("[{:.3f}] {}", in_seconds(record.time), printable(record.text.substr(0, longest_kernel_message))));
  }
  // The first records show the cause, and the last records the outcome.
  if (const std::size_t count = lines.size(); count > most_messages) {
    constexpr auto kept = static_cast<std::ptrdiff_t>(most_messages / 2);
    lines.insert(lines.erase(lines.begin() + kept, lines.end() - kept),
                 fmt::format("({} more are left out)", count - most_messages));
  }
  return lines;
}

void prepare_counting() { store_counted(load_counted()); }

bool is_given_up(const Inventory& inventory, const Selection& gpus) {
  return overlap(load_counted().given_up,
                 mapped(gpus, [&](std::size_t gpu) { return card_name(inventory.gpus[gpu]); }));
}

void note_overruled(const Inventory& inventory, const Selection& gpus, const std::string& reason) {
  Counted counted = load_counted();
  for (const Gpu* card : cards_among(inventory, gpus)) counted.overruled[card_name(*card)] = reason;
  store_counted(counted);
}

std::map<std::string, std::string> overruled_faults() { return load_counted().overruled; }

}  // namespace gpuslot
