#include "faults/marking.hpp"

#include <cstdio>

#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t reserve_size = std::size_t{128} << 10;

std::string reserve_path() { return fmt::format("{}.reserve", paths::marks); }

/// Overwrites the reserve's blocks, which a full disk still allows, and renames it. The file that this replaces is
/// as large, so its blocks make the next reserve.
void store(const Marks& marks) {
  std::string text = marks_text(marks);
  text.resize(std::max(text.size(), reserve_size), ' ');
  if (read_file(paths::marks, largest_marks) != text) {
    const Fd file = open_path(reserve_path(), O_WRONLY | O_CREAT, 0644);
    write_all(file.get(), text, paths::marks);
    check(ftruncate(file.get(), static_cast<off_t>(text.size())), "truncate", paths::marks);
    check(fchmod(file.get(), 0644), "chmod", paths::marks);
    check(fsync(file.get()), "sync", paths::marks);
    check(rename(reserve_path().c_str(), paths::marks), "replace", paths::marks);
    fsync(open_path(paths::state, O_RDONLY | O_DIRECTORY).get());
  }
  const Fd reserve(open(reserve_path().c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  posix_fallocate(reserve.get(), 0, reserve_size);  // if it fails, the next change needs free space
}

}  // namespace

void require_root(const std::string& command) {
  if (!is_real_root()) throw Error("only root can do this", "sudo gpuslot " + command);
}

void with_operator_lock(const std::function<void()>& action) {
  make_directories(paths::run);
  const Fd file = open_path(paths::operator_lock, O_RDWR | O_CREAT, 0600);
  while (true) {
    if (const FileLock lock = FileLock::whole(file, std::chrono::seconds(1))) return action();
  }
}

bool change_marks(const Inventory& inventory, const Selection& gpus, State state,
                  const std::optional<std::string>& reason) {
  Marks marks;
  Selection were_marked;
  const auto add = [&](std::size_t index, const std::string& text, Duration since) {
    const Gpu& gpu = inventory.gpus[index];
    if (gpu.number) marks.push_back({*gpu.number, !gpu.id.partition, state, text, since});
  };
  for (const Mark& mark : load_marks()) {
    const Selection covered = marked_gpus(inventory, mark);
    if (mark.state != state || !overlap(covered, gpus)) {
      marks.push_back(mark);
      continue;
    }
    for (const std::size_t gpu : covered) {
      contains(gpus, gpu) ? add_once(were_marked, gpu) : add(gpu, mark.reason, mark.since);
    }
  }
  for (const std::size_t gpu : reason ? gpus : Selection{}) add(gpu, reason.value_or(""), unix_time());
  replace_file(paths::live_marks, marks_text(marks));
  try {
    store(marks);
  } catch (const Error& error) {
    throw Error(fmt::format("the change holds now, but not after a reboot: {}. Fix that, then run: sudo gpuslot setup",
                            error.what()));
  }
  return were_marked.size() != (reason ? gpus.size() : 0);
}

void mark_unhealthy(const Inventory& inventory, const Selection& gpus, const std::string& reason) {
  warn_on_error([&] { change_marks(inventory, gpus, State::unhealthy, reason); });
}

void publish_marks() {
  try {
    if (read_marks(paths::live_marks)) return;
  } catch (const Error&) {
    warn(fmt::format("warning: {} is damaged; going back to {}", paths::live_marks, paths::marks));
  }
  replace_file(paths::live_marks, marks_text(read_marks(paths::marks).value_or(Marks{})));
}

void store_marks() { store(load_marks()); }

}  // namespace gpuslot
