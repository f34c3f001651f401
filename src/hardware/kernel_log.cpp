#include "hardware/kernel_log.hpp"

#include <regex.h>

#include <algorithm>
#include <list>
#include <map>

#include "hardware/vendor.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// The signs that the PCI core and the DRM core write, under any driver.
constexpr std::array<KernelSign, 12> common_signs{{
    {"Unable to change power state from D3(cold|hot) to D0, device inaccessible"},
    {"can't change power state from D3(cold|hot) to D0 .config space inaccessible"},
    {"not ready [0-9]+ms after [A-Za-z0-9 >-]+; giving up"},
    {"device wedged, needs recovery"},
    {"device wedged, but (recovered through reset|no recovery needed)", KernelSign::cure},
    {"Initialized [a-z0-9_-]+ [0-9. ]+ for ", KernelSign::cure},
    {"(AER: )?(PCIe Bus Error: severity=|Multiple )?Uncorrect(ed|able) ", KernelSign::bus_trouble},
    {"DPC: containment event", KernelSign::bus_trouble},
    {"AER: can't recover", KernelSign::bus_error},
    {"AER: ((Root|Downstream) Port link has been reset|subordinate device reset failed)", KernelSign::link_reset},
    {"AER: [dD]evice recovery successful", KernelSign::bus_recovered},
    {"AER: [dD]evice recovery failed", KernelSign::bus_not_recovered},
}};

/// Matches what drivers put before a message, such as "amdgpu 0000:09:00.0: amdgpu: " or "[drm] *ERROR* Tile0: GT0: ".
/// A sign must follow this prefix at once, since messages quote the names of processes, and a job chooses those.
constexpr const char* message_start =
    R"(^([a-z0-9_-]+ [^ ]+: )?([a-z]+: |\[drm(:[^ ]+( \[[a-z0-9_]+\])?)?\] |\*ERROR\* |(Tile|GT)[0-9]+: )*)";

class Pattern {
 public:
  explicit Pattern(const KernelSign& sign) : meaning(sign.meaning) {
    const std::string expression = fmt::format("{}({})", message_start, sign.pattern);
    if (regcomp(&compiled_, expression.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
      throw Error(quote(sign.pattern) + " is no regular expression");
    }
  }
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  ~Pattern() { regfree(&compiled_); }

  [[nodiscard]] bool matches(const std::string& text) const {
    return regexec(&compiled_, text.c_str(), 0, nullptr, 0) == 0;
  }

  const KernelSign::Meaning meaning;

 private:
  regex_t compiled_{};
};

std::optional<KernelSign::Meaning> meaning_of(const KernelRecord& record, const Vendor& vendor) {
  static std::map<std::string_view, std::list<Pattern>> compiled;
  std::list<Pattern>& patterns = compiled[vendor.name];
  if (patterns.empty()) {
    for (const KernelSign& sign : vendor.kernel_signs) patterns.emplace_back(sign);
    for (const KernelSign& sign : common_signs) patterns.emplace_back(sign);
  }
  const auto found = std::ranges::find_if(patterns, [&](const Pattern& each) { return each.matches(record.text); });
  return found == patterns.end() ? std::nullopt : std::optional(found->meaning);
}

std::string device_name(const KernelRecord& record) { return record.device.substr(record.device.find(':') + 1); }

/// Returns whether the record comes from the PCI core's handling of errors.
bool is_of_the_bus(const KernelRecord& record) {
  const std::size_t space = record.text.find(' ');
  if (!record.from_kernel || space == std::string::npos) return false;
  const std::string_view rest = std::string_view(record.text).substr(space + 1);
  return rest.starts_with(device_name(record) + ": AER: ") || rest.starts_with(device_name(record) + ": DPC: ");
}

}  // namespace

std::vector<KernelRecord> parse_kernel_records(std::string_view text) {
  constexpr std::string_view device_key = " DEVICE=";
  std::vector<KernelRecord> records;
  bool in_record = false;
  for (const auto& line : split(text, '\n')) {
    if (line.starts_with(' ')) {
      if (in_record && line.starts_with(device_key)) records.back().device = line.substr(device_key.size());
      continue;
    }
    // "PRIORITY,NUMBER,MICROSECONDS,FLAGS;TEXT"
    const std::size_t semicolon = line.find(';');
    Strings fields = split(line.substr(0, semicolon), ',');
    fields.resize(3);
    const auto priority = parse_number<unsigned>(fields[0]);
    const auto number = parse_number<std::uint64_t>(fields[1]);
    const auto microseconds = parse_number<std::uint64_t>(fields[2]);
    in_record = semicolon != std::string::npos && priority && number && microseconds;
    // A priority below 8 means facility 0, which the kernel never gives to a record that a program writes.
    if (in_record)
      records.push_back({*number, Duration(*microseconds / 1000), *priority < 8, line.substr(semicolon + 1)});
  }
  return records;
}

bool is_about(const KernelRecord& record, const Gpu& gpu) {
  if (!record.from_kernel) return false;
  const std::string own = gpu.id.pci ? gpu.id.pci->str() : gpu.id.platform;
  if (record.device.empty()) {
    // When the DRM core says that a driver has started, it names the device only in the message's text.
    if (record.text.starts_with("[drm] Initialized ")) return contains(split(record.text, ' '), own);
    const auto names_card = vendor_of(gpu).names_card;
    return names_card != nullptr && gpu.id.pci && names_card(record.text, *gpu.id.pci);
  }
  const std::string name = device_name(record);
  return name == own || name == basename(gpu.sysfs) || (is_of_the_bus(record) && contains(split(gpu.sysfs, '/'), name));
}

CardNews read_news(std::span<const KernelRecord> records, const Gpu& gpu) {
  using enum KernelSign::Meaning;
  CardNews news;
  // The PCI core reports an error on each device below a bridge, and then reports the outcome on the bridge itself.
  bool awaits_bridge = false;
  bool has_lost_link = false;
  for (const KernelRecord& record : records) {
    const bool is_about_card = is_about(record, gpu);
    const bool is_nameless = news.bus_trouble != nullptr && record.from_kernel && record.device.empty();
    if (!is_about_card && !is_nameless && !(awaits_bridge && is_of_the_bus(record))) continue;
    const auto meaning = meaning_of(record, vendor_of(gpu));
    if (!meaning) continue;
    if (!is_about_card) {
      // A record with no device counts only as a driver's failed recovery. Another device's bus error is its own.
      const bool concerns_card = is_nameless ? *meaning == driver_not_recovered : *meaning != bus_error;
      if (!concerns_card) continue;
    }
    const bool is_final_fault = *meaning == final_fault || *meaning == driver_not_recovered;
    if (is_final_fault || contains(std::array{fault, bus_error, bus_not_recovered}, *meaning)) {
      if (news.fault == nullptr) news.fault = &record;
      // The kernel also reports a failed recovery for an error that is not fatal, after which the card may well go on
      // working. So a failed recovery is final only if the link was reset.
      news.is_final = news.is_final || is_final_fault || (*meaning == bus_not_recovered && has_lost_link);
    }
    if (*meaning == cure) news = {.is_cured = true, .lacked_memory = news.lacked_memory};
    if (is_final_fault || contains(std::array{fault, cure, reset_begun, reset_skipped}, *meaning)) {
      news.reset = *meaning == reset_begun ? &record : nullptr;
      news.was_reset = true;
    }
    news.lacked_memory = news.lacked_memory || *meaning == host_shortage;
    const bool is_over = *meaning == bus_recovered || *meaning == bus_not_recovered;
    awaits_bridge = !is_over && (awaits_bridge || *meaning == bus_error);
    has_lost_link = !is_over && (has_lost_link || *meaning == link_reset);
    if (*meaning == bus_trouble || *meaning == link_reset) news.bus_trouble = &record;
    if (is_over) news.bus_trouble = nullptr;
  }
  return news;
}

}  // namespace gpuslot
