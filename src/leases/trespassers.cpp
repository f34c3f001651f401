#include "leases/trespassers.hpp"

#include "leases/table.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr int trespass_note_format = 1;
constexpr unsigned most_trespass_notes = 1024;
constexpr std::size_t largest_trespass_note = std::size_t{16} << 10;

std::string trespass_note_prefix(const Lease& lease) { return fmt::format("{}-{}.", lease.holder.uid, lease.id); }

/// Returns the path of one of a lease's notes, which are numbered from 0 with no gaps. If two processes link the same
/// number, one fails and reads the other's note.
std::string trespass_note_path(const Lease& lease, unsigned number) {
  return fmt::format("{}/{}{}", paths::trespass, trespass_note_prefix(lease), number);
}

/// Adds the note's trespasser to the list, if the note can be read. Returns false only if there is no such file.
bool read_trespass_note(const std::string& path, ForeignProcesses& list) {
  const Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file) return errno != ENOENT;
  attempt("read the note of a trespasser", [&] {
    if (!S_ISREG(stat_of(file).st_mode)) return;
    const std::string text = read_all(file.get(), path, largest_trespass_note);
    add_foreign_process(list, parse_foreign_process(parse_stored(text, path, trespass_note_format)));
  });
  return true;
}

/// Writes a note to a file that has no name. The caller links the file afterwards, so no reader sees half a note.
Fd draft_trespass_note(const ForeignProcess& trespasser) {
  Json json = foreign_process_json(trespasser);
  json["format"] = trespass_note_format;
  Fd file = open_path(paths::trespass, O_TMPFILE | O_WRONLY, 0644);
  check(fchmod(file.get(), 0644), "chmod in", paths::trespass);
  write_all(file.get(), dump_json(json), paths::trespass);
  return file;
}

}  // namespace

ForeignProcesses noted_trespassers(const Lease& lease) {
  ForeignProcesses list;
  for (unsigned number = 0; number < most_trespass_notes; ++number) {
    if (!read_trespass_note(trespass_note_path(lease, number), list)) break;
  }
  return list;
}

bool note_trespasser(const Lease& lease, const ForeignProcess& trespasser) {
  for (unsigned number = 0; number < most_trespass_notes; ++number) {
    const std::string path = trespass_note_path(lease, number);
    ForeignProcesses there;
    if (!read_trespass_note(path, there)) {
      const auto draft = attempt("note a trespasser", [&] { return draft_trespass_note(trespasser); });
      if (!draft) return false;
      if (linkat(AT_FDCWD, path_of(*draft).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0) return true;
      if (errno != EEXIST) {
        note_failure("note a trespasser", Error(errno_text("link", path)));
        return false;
      }
      read_trespass_note(path, there);
    }
    if (!there.empty() && there.front().is_same(trespasser)) return false;
  }
  return false;
}

void sweep_trespassers() {
  Strings names = list_directory(paths::trespass);
  if (names.empty()) return;
  for (const Lease& lease : live_leases())
    std::erase_if(names, [&](const std::string& name) { return name.starts_with(trespass_note_prefix(lease)); });
  for (const auto& name : names) unlink(fmt::format("{}/{}", paths::trespass, name).c_str());
}

}  // namespace gpuslot
