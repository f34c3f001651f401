// amdgpu's gpu_metrics, field by field as the kernel's structs have them, up to a little past the activity counter.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpuslot::testing {

struct TableField {
  std::string name;
  std::size_t size;
  std::size_t count = 1;
};

inline std::vector<TableField> fields_of_metrics(unsigned revision) {
  if (revision <= 3) {
    return {{"temperatures", 2, 6},   {"utilization", 2, 3}, {"power", 2},    {"energy", 8}, {"clock", 8},
            {"average clocks", 2, 7}, {"clocks", 2, 7},      {"throttle", 4}, {"fan", 2},    {"link", 2, 2},
            {"padding", 2},           {"activity", 4},       {"memory", 4}};
  }
  std::vector<TableField> fields{{"temperatures", 2, 3}, {"power", 2}, {"utilization", 2, 2}};
  if (revision <= 5) fields.push_back({"video", 2, 4});
  if (revision == 5) fields.push_back({"jpeg", 2, 32});
  if (revision >= 7) fields.push_back({"bandwidth", 8});
  fields.insert(fields.end(), {{"energy", 8}, {"clock", 8}});
  fields.push_back(revision <= 5 ? TableField{"throttle", 4} : TableField{"accumulators", 4, 6});
  fields.insert(fields.end(), {{"clock lock", 4}, {"links", 2, 4}, {"activity", 4}, {"memory", 4}, {"pcie", 8, 5}});
  return fields;
}

/// A table of version 1.REVISION. Every other field has bytes of `noise`, as counters that always rise do.
inline std::string metrics_table(unsigned revision, std::uint64_t activity, char noise) {
  std::string table{0, 0, 1, static_cast<char>(revision)};
  const auto append = [&](std::uint64_t value, std::size_t size) {
    for (std::size_t byte = 0; byte < size; ++byte) table.push_back(static_cast<char>(value >> 8 * byte));
  };
  const std::vector<TableField> fields = fields_of_metrics(revision);
  // Version 1.9 is packed, and has a word before each field: its unit, type, id and count.
  if (revision == 9) append(fields.size(), 4);
  std::uint64_t other_id = 0;
  for (const TableField& field : fields) {
    const bool is_activity = field.name == "activity";
    if (revision == 9) {
      const std::uint64_t type = field.size == 2 ? 2 : field.size == 4 ? 4 : 6;
      append(10U << 24 | type << 20 | (is_activity ? 20 : other_id++) << 10 | field.count, 8);
    } else {
      table.resize((table.size() + field.size - 1) / field.size * field.size, noise);
    }
    if (is_activity) {
      append(activity, field.size);
    } else {
      table.append(field.size * field.count, noise);
    }
  }
  return table;
}

}  // namespace gpuslot::testing
