#include "service/store.hpp"

#include <cstdio>

#include "leases/file_format.hpp"
#include "leases/table.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr const char* entry_draft_suffix = ".new";

}  // namespace

void replace_in_run(const std::string& path, const std::string& text) {
  const std::string draft = path + entry_draft_suffix;
  try {
    write_all(open_path(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644).get(), text, dirname(path));
    check(std::rename(draft.c_str(), path.c_str()), "replace", path);
  } catch (const Error&) {
    unlink(draft.c_str());
    throw;
  }
}

void Store::put(const std::string& path, const std::string& text) {
  replace_in_run(path, text);
  unwritten_.erase(path);
}

void Store::put_soon(const std::string& path, std::string text) {
  if (!attempt("store a change", [&] { put(path, text); })) unwritten_[path] = std::move(text);
}

void Store::remove(const std::string& path) {
  unwritten_.erase(path);
  if (unlink(path.c_str()) < 0 && errno != ENOENT) note_failure("forget an entry", Error(errno_text("remove", path)));
}

void Store::remove_drafts() {
  for (const char* folder : {paths::leases, paths::queue}) {
    for (const std::string& name : list_directory(folder)) {
      if (name.ends_with(entry_draft_suffix)) remove(fmt::format("{}/{}", folder, name));
    }
  }
  for (const char* folder : {paths::run, paths::notices, paths::state})
    attempt("remove old drafts", [&] { remove_old_drafts(folder); });
}

void Store::catch_up() {
  for (auto& [path, text] : std::exchange(unwritten_, {})) put_soon(path, std::move(text));
}

void Store::restore(const Memory& memory) {
  const auto restore_file = [&](const std::string& path, std::string text) {
    if (read_attribute(path) != trim(text)) put_soon(path, std::move(text));
  };
  for (const Lease& lease : memory.leases) restore_file(lease_path(lease.id), lease_text(lease));
  for (const LeaseRequest& waiter : memory.waiters) restore_file(waiter_path(waiter.id), waiter_text(waiter));
}

}  // namespace gpuslot
