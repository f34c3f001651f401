#include "hardware/kernel_log.hpp"

#include <regex.h>

#include <algorithm>
#include <list>

#include "hardware/vendor.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"

namespace gpuslot {
namespace {

/// From the PCI core and the DRM core, under any driver.
constexpr std::array<KernelSign, 6> common_signs{{
    {"Unable to change power state from D3(cold|hot) to D0, device inaccessible"},
    {"can't change power state from D3(cold|hot) to D0 .config space inaccessible"},
    {"not ready [0-9]+ms after [A-Za-z0-9 >-]+; giving up"},
    {"device wedged, needs recovery"},
    {"device wedged, but recovered through reset", KernelSign::cure},
    {"Initialized [a-z0-9_-]+ [0-9. ]+ for ", KernelSign::cure},
}};

/// What drivers put before a message: "amdgpu 0000:09:00.0: amdgpu: ", "[drm] *ERROR* Tile0: GT0: ". A sign must follow
/// that at once, since messages quote the names of processes, which a job chooses.
constexpr const char* message_start =
    R"(^([a-z0-9_-]+ [^ ]+: )?([a-z]+: |\[drm(:[^ ]+( \[[a-z0-9_]+\])?)?\] |\*ERROR\* |(Tile|GT)[0-9]+: )*)";

class Pattern {
 public:
  explicit Pattern(const KernelSign& sign) : meaning(sign.meaning) {
    if (regcomp(&compiled_, fmt::format("{}({})", message_start, sign.pattern).c_str(), REG_EXTENDED | REG_NOSUB) !=
        0) {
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
    // Facility 0 is the kernel's, and it gives that to nothing that a program writes.
    if (in_record)
      records.push_back({*number, Duration(*microseconds / 1000), *priority < 8, line.substr(semicolon + 1)});
  }
  return records;
}

bool is_about(const KernelRecord& record, const Gpu& gpu) {
  if (!record.from_kernel) return false;
  if (record.device.empty()) {
    const auto names_card = vendor_of(gpu).names_card;
    return names_card != nullptr && gpu.id.pci && names_card(record.text, *gpu.id.pci);
  }
  const std::string name = record.device.substr(record.device.find(':') + 1);
  return name == (gpu.id.pci ? gpu.id.pci->str() : gpu.id.platform) || name == basename(gpu.sysfs);
}

std::string find_fatal_record(const std::vector<KernelRecord>& records, const Gpu& gpu) {
  std::list<Pattern> patterns;
  std::string fatal;
  for (const KernelRecord& record : records) {
    if (!is_about(record, gpu)) continue;
    if (patterns.empty()) {
      for (const KernelSign& sign : vendor_of(gpu).kernel_signs) patterns.emplace_back(sign);
      for (const KernelSign& sign : common_signs) patterns.emplace_back(sign);
    }
    const auto found =
        std::ranges::find_if(patterns, [&](const Pattern& pattern) { return pattern.matches(record.text); });
    if (found == patterns.end()) continue;
    if (found->meaning == KernelSign::cure) {
      fatal.clear();
    } else if (fatal.empty()) {
      fatal = record.text;
    }
  }
  return fatal;
}

}  // namespace gpuslot
