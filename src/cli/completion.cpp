#include "cli/help.hpp"
#include "cli/syntax.hpp"
#include "inventory/request.hpp"
#include "inventory/store.hpp"
#include "jobs/job_list.hpp"
#include "leases/table.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

/// Returns the short ids of the holders and waiters that the current user may end or change.
Strings live_ids() {
  Strings ids;
  const auto add = [&](const auto& all) {
    for (const auto& each : all) {
      if (may_end(each.holder) && each.holder.kind != HolderKind::probe)
        add_once(ids, each.id.substr(0, short_id_length));
    }
  };
  add(live_leases());
  add(read_queue());
  return ids;
}

Strings recent_ids(bool only_for_retry) {
  constexpr std::size_t most_offered = 50;
  const auto is_no_choice = [&](const ListedJob& job) {
    return only_for_retry && (!job.saved || !job.has_ended() || job.is_retried());
  };
  return mapped(without(list_jobs({.most_ended = most_offered}).jobs, is_no_choice),
                [](const ListedJob& job) { return job.id.substr(0, short_id_length); });
}

}  // namespace

Strings completions(const Syntax& program, const Strings& words) {
  const std::string last = words.empty() ? "" : words.back();
  if (last == "requests") return offered_requests(load_inventory());
  if (last == "slots") return mapped(load_inventory().slots, [](const Slot& slot) { return slot.name; });
  if (last == "live-ids") return live_ids();
  if (last == "ids" || last == "retry-ids") return recent_ids(last == "retry-ids");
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
  if (option != nullptr) return option->choices;
  return reached == &program ? commands_for_people() : reached->command_names();
}

}  // namespace gpuslot::cli
