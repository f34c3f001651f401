#include "cli/shown_host.hpp"
#include "cli/table.hpp"
#include "cli/trespassers.hpp"
#include "confine/processes.hpp"
#include "leases/command.hpp"
#include "observe/foreign.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot::cli {
namespace {

double gibibytes(double bytes) { return bytes / (1 << 30); }

/// Combines the readings of a slot's cards: the highest load, the highest temperature, and the sums of their memory.
Reading reading_of(const Inventory& inventory, const Slot& slot, const Readings& readings) {
  Reading all;
  for (const auto& [card, reading] : readings) {
    if (!contains(inventory.slots_of(inventory.find({card})), &slot)) continue;
    all.busy = std::max(all.busy, reading.busy);
    all.celsius = std::max(all.celsius, reading.celsius);
    for (const auto bytes : {&Reading::memory_used, &Reading::memory_total}) {
      if (reading.*bytes) all.*bytes = (all.*bytes).value_or(0) + *(reading.*bytes);
    }
  }
  return all;
}

Row reading_cells(const Reading& reading, bool is_idle) {
  const std::string busy = reading.busy ? fmt::format("{:.0f}%", *reading.busy * 100) : "";
  return {is_idle ? Cell(busy.empty() ? "idle" : busy + " (idle)", Colour::yellow, "idle") : Cell(busy),
          reading.memory_used && reading.memory_total
              ? fmt::format("{:.1f}/{:.0f} GiB", gibibytes(*reading.memory_used), gibibytes(*reading.memory_total))
              : "",
          reading.celsius ? fmt::format("{:.0f} C", *reading.celsius) : ""};
}

Colour colour_of(State state) {
  if (state == State::free) return Colour::green;
  if (state == State::leased) return Colour::blue;
  return state == State::offline || state == State::foreign || state == State::drained ? Colour::yellow : Colour::red;
}

Strings notes_on(const Lease& lease) {
  Strings notes;
  Strings leftovers;
  for (const Process& process : remaining_processes(lease)) {
    if (is_stuck(process.pid)) {
      notes.push_back(
          fmt::format("is held by {}, which has been killed but is stuck in the kernel", describe_process(process)));
    } else {
      leftovers.push_back(describe_process(process));
    }
  }
  if (!leftovers.empty()) notes.push_back("has ended, and is held by its leftovers: " + join(leftovers, ", "));
  if (lease.is_run() && notes.empty() && !is_alive(lease.holder.processes.main))
    notes.emplace_back("has ended, and waits for what is inside it, for its verdict or for the service");
  return notes;
}

/// Returns notes that say which processes use the slot with no lease, and whose they are.
Strings notes_on_foreign_use(const ShownHost& host, const Slot& slot) {
  Strings notes;
  std::vector<pid_t> others = host.foreign_pids(slot);
  for (const ForeignProcess& each : trespassers_on(slot, host.trespassers)) {
    notes.push_back(
        fmt::format("{} is trespassing. To end it: sudo gpuslot cancel {}", each.describe(), each.process.pid));
    std::erase(others, each.process.pid);
  }
  for (const pid_t pid : others) {
    const auto process = shares_pids_with_drivers() ? name_process(pid) : std::nullopt;
    if (process && process->uid) notes.push_back(process->describe() + " has no lease");
  }
  return notes;
}

Row holder_cells(const std::string& id, const Holder& holder, Duration since) {
  const std::string brief = holder.name.empty() ? holder.container.substr(0, 12) : holder.name;
  return {{holder.describe(id), Colour::none, brief}, user_name(holder.uid), format_duration(uptime() - since)};
}

bool is_container_of_job(const ShownHost& host, const Lease& lease) {
  return !lease.is_job() && &host.measured(lease) != &lease;
}

/// Returns the cells that describe one holder. A job's containers are named in the job's row, and get no rows of their
/// own.
Row holder_row(const ShownHost& host, const SlotStatus& status, const Lease& lease, const Reading& reading) {
  const Lease& measured = host.measured(lease);
  Row row = holder_cells(lease.id, lease.holder, lease.since);
  const auto is_not_its = [&](const Lease* each) {
    return !is_container_of_job(host, *each) || &host.measured(*each) != &lease;
  };
  if (const auto containers = without(status.holders, is_not_its); !containers.empty())
    row[0].text += " with " + (containers.size() == 1 ? containers[0]->describe()
                                                      : fmt::format("{} containers", containers.size()));
  Row use = reading_cells(reading, measured.idle_time.idle_since.has_value());
  if (const auto& share = measured.share) {
    const std::string used = share->used ? fmt::format("{:.1f}", gibibytes(static_cast<double>(*share->used))) : "?";
    use[1] = {fmt::format("{}/{:.3g} GiB", used, gibibytes(static_cast<double>(lease.needs.vram))),
              share->used > lease.needs.vram ? Colour::red : Colour::none};
  }
  const std::string left = lease.ends ? format_duration(std::max(*lease.ends - uptime(), Duration(0))) : "";
  row.insert(row.end(),
             {isolation_name(lease.isolation), use[0], use[1], use[2], left, command_of(lease), lease.short_id()});
  return row;
}

/// Returns the table of slots, with a row for each holder. With `is_brief`, a slot has one row however many holders it
/// has.
std::string slots_table(const ShownHost& host, const Readings& readings, bool is_brief) {
  const Overview overview = host.overview();
  std::vector<Row> rows{
      {"SLOT", "STATE", "HOLDER", "USER", "AGE", "ISOLATION", "BUSY", "MEMORY", "TEMP", "LEFT", "COMMAND", "ID"}};
  for (const Slot& slot : host.inventory.slots) {
    const SlotStatus status = overview.status(slot);
    const Row start{slot.name, {state_name(status.state), colour_of(status.state)}};
    const Reading reading = reading_of(host.inventory, slot, readings);
    const auto shown = without(status.holders, [&](const Lease* each) { return is_container_of_job(host, *each); });
    if (shown.empty() || (is_brief && shown.size() > 1)) {
      const Row end = reading_cells(reading, false);
      const std::string holders = shown.empty() ? "" : fmt::format("{} holders", shown.size());
      rows.push_back({start[0], start[1], holders, "", "", "", end[0], end[1], end[2], "", "", ""});
      continue;
    }
    for (const Lease* lease : shown) {
      Row& row = rows.emplace_back(holder_row(host, status, *lease, reading));
      row.insert(row.begin(), start.begin(), start.end());
    }
  }
  return table(rows, {{"HOLDER", "COMMAND"}, {"TEMP", "ISOLATION", "MEMORY"}});
}

std::string notes_on_slots(const ShownHost& host) {
  const Overview overview = host.overview();
  std::string text;
  for (const Slot& slot : host.inventory.slots) {
    const SlotStatus status = overview.status(slot);
    Strings notes;
    for (const Lease* lease : status.holders) {
      for (const auto& note : notes_on(*lease)) notes.push_back(fmt::format("{} {}", lease->short_id(), note));
    }
    // Each line of the reason becomes a note that starts with the slot's name, so that a probe's output cannot pass for
    // a row of the table.
    std::ranges::move(split(status.reason, '\n'), std::back_inserter(notes));
    if (const auto since = host.since(slot, status)) {
      notes.push_back(fmt::format("{} since {}, for {}", state_name(status.state), format_time(*since),
                                  format_duration(std::max(unix_time() - *since, Duration(0)))));
    }
    std::ranges::move(notes_on_foreign_use(host, slot), std::back_inserter(notes));
    for (const auto& note : notes) text += paragraph(fmt::format("{}: {}", slot.name, note));
  }
  return text;
}

/// Returns the table of the first `count` waiters.
std::string queue_table(const ShownHost& host, std::size_t count) {
  std::vector<Row> rows{{"WAITING", "USER", "FOR", "REQUEST", "PLACE", "WHY", "STARTS", "COMMAND", "ID"}};
  for (std::size_t index = 0; index < count; ++index) {
    const Waiter& waiter = host.queue[index];
    const Outlook& outlook = host.outlooks[index];
    const std::string share = waiter.needs.vram == 0 ? "" : fmt::format(" ({})", format_size(waiter.needs.vram));
    Row& row = rows.emplace_back(holder_cells(waiter.id, waiter.holder, waiter.since));
    row.insert(row.end(), {join(waiter.needs.requests, " ") + share,
                           std::to_string(index + 1),
                           {outlook.reason, waiter.paused ? Colour::yellow : Colour::none},
                           outlook.start ? "in " + format_duration(*outlook.start - uptime()) : "",
                           command_of(waiter),
                           waiter.id.substr(0, short_id_length)});
  }
  return table(rows, {{"WAITING", "REQUEST", "WHY", "COMMAND"}, {"PLACE", "FOR", "WAITING"}});
}

std::size_t lines_in(const std::string& text) { return static_cast<std::size_t>(std::ranges::count(text, '\n')); }

/// Returns `text` with a blank line above it, in at most `lines` lines. "..." stands for what does not fit.
std::string section(const std::string& text, std::size_t lines) {
  if (text.empty() || lines < 2) return "";
  if (lines_in(text) < lines) return "\n" + text;
  Strings kept = split(text, '\n');
  kept.resize(lines - 2);
  kept.emplace_back("...\n");
  return "\n" + join(kept, "\n");
}

/// Returns the queue's table with a blank line above it, in at most `lines` lines. If no table fits, returns only the
/// number of waiters.
std::string queue_section(const ShownHost& host, std::size_t lines) {
  const std::size_t waiters = host.queue.size();
  if (waiters == 0 || lines == 0) return "";
  if (waiters + 2 <= lines) return "\n" + queue_table(host, waiters);
  if (lines < 4) return fmt::format("{} waiting\n", waiters);
  return fmt::format("\n{}and {} more\n", queue_table(host, lines - 3), waiters - (lines - 3));
}

}  // namespace

std::string status_text(const ShownHost& host, const Readings& readings, std::size_t lines) {
  if (host.inventory.slots.empty()) return "This host has no slots.\n";
  constexpr std::size_t least_for_queue = 4;
  const std::size_t for_queue = host.queue.empty() ? 0 : least_for_queue;
  std::string text = slots_table(host, readings, false);
  if (lines_in(text) + std::min<std::size_t>(for_queue, 1) > lines) text = slots_table(host, readings, true);
  const auto lines_left = [&](std::size_t kept) { return lines - std::min(lines, lines_in(text) + kept); };
  text += section(notes_on_slots(host), lines_left(for_queue));
  const Strings rules = host.rules();
  text += section(rules.empty() ? "" : paragraph("Rules: " + join(rules, "; ")), lines_left(for_queue));
  return text + queue_section(host, lines_left(0));
}

}  // namespace gpuslot::cli
