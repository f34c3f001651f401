#include "faults/marking.hpp"

#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

void write_marks(const char* path, const Marks& marks) {
  replace_from_reserve(path, marks_text(marks), std::size_t{128} << 10);
}

}  // namespace

void require_root(const std::string& command) {
  if (!is_real_root()) throw Error("only root can do this", "sudo gpuslot " + command);
}

void with_operator_lock(const std::function<void()>& action) {
  make_directories(paths::run);
  const Fd file = open_path(paths::operator_lock, O_RDWR | O_CREAT, 0600);
  while (true) {
    const FileLock lock(file, std::chrono::seconds(1));
    if (!lock) continue;
    action();
    return;
  }
}

bool change_marks(const Inventory& inventory, const Selection& gpus, State state,
                  const std::optional<std::string>& reason, Evidence evidence) {
  Marks marks;
  std::map<std::size_t, Duration> were_marked;  // the time since which each GPU has been marked
  const auto add = [&](std::size_t index, Mark mark) {
    const Gpu& gpu = inventory.gpus[index];
    if (!gpu.number) return;
    mark.number = *gpu.number;
    mark.whole_card = !gpu.id.partition;
    marks.push_back(std::move(mark));
  };
  for (const Mark& mark : load_marks()) {
    const Selection covered = marked_gpus(inventory, mark);
    if (mark.state != state || !overlap(covered, gpus)) {
      marks.push_back(mark);
      continue;
    }
    for (const std::size_t gpu : covered) {
      if (contains(gpus, gpu)) {
        were_marked.emplace(gpu, mark.first);
      } else {
        add(gpu, mark);
      }
    }
  }
  if (reason) {
    for (const std::size_t gpu : gpus) {
      Mark mark{.state = state,
                .reason = *reason,
                .by_kernel = evidence == Evidence::kernel,
                .is_outage = evidence == Evidence::outage};
      if (were_marked.contains(gpu)) mark.first = were_marked.at(gpu);
      add(gpu, mark);
    }
  }
  write_marks(paths::live_marks, marks);
  try {
    write_marks(paths::marks, marks);
  } catch (const Error& error) {
    throw Error(fmt::format("the change holds now, but not after a reboot: {}. Fix that, then run: sudo gpuslot setup",
                            error.what()));
  }
  return were_marked.size() != (reason ? gpus.size() : 0);
}

void set_unhealthy(const Inventory& inventory, const Selection& gpus, const std::optional<std::string>& reason,
                   Evidence evidence) {
  warn_on_error([&] { change_marks(inventory, gpus, State::unhealthy, reason, evidence); });
}

void publish_marks() {
  std::optional<Marks> live;
  try {
    live = read_marks(paths::live_marks);
  } catch (const Error&) {
    warn(fmt::format("warning: {} is damaged; going back to {}", paths::live_marks, paths::marks));
  }
  write_marks(paths::live_marks, live ? *live : read_marks(paths::marks).value_or(Marks{}));
}

void store_marks() { write_marks(paths::marks, load_marks()); }

}  // namespace gpuslot
