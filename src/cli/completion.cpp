#include "cli/syntax.hpp"
#include "inventory/request.hpp"
#include "inventory/store.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {

Strings completions(const Syntax& program, const Strings& words) {
  const std::string last = words.empty() ? "" : words.back();
  if (last == "requests") return offered_requests(load_inventory());
  if (last == "slots") return mapped(load_inventory().slots, [](const Slot& slot) { return slot.name; });
  if (last == "counts") {
    Strings counts{"all"};
    for (std::size_t count = load_inventory().slots.size(); count > 0; --count) counts.push_back(std::to_string(count));
    return counts;
  }
  const Syntax* reached = &program;
  for (const auto& word : words) {
    if (const Syntax* below = reached->command(word)) reached = below;
  }
  if (last == "-") return reached->long_options();
  const OptionSyntax* option = reached->option(last);
  return option != nullptr ? option->choices : reached->command_names();
}

}  // namespace gpuslot::cli
