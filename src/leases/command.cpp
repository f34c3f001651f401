#include "leases/command.hpp"

#include "leases/table.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// Returns the last `last` words of the process's command line, or all of them if `last` is nullopt, quoted for a
/// shell. Returns nullopt if the words cannot be read, or if the calling user is neither the holder's owner nor root.
std::optional<std::string> words_of(const Holder& holder, const ProcessId& process, std::optional<std::size_t> last) {
  if (!may_end(holder)) return std::nullopt;
  // The text must not be trimmed, since a word may be empty.
  std::string text = attempt("read a command line", [&] {
                       return read_file(fmt::format("/proc/{}/cmdline", process.pid), 16 * mebibyte).value();
                     }).value_or("");
  if (text.ends_with('\0')) text.pop_back();
  Strings words = split(text, '\0');
  if (words.empty() || last > words.size() || !is_surely_alive(process)) return std::nullopt;
  if (last) words.erase(words.begin(), words.end() - static_cast<std::ptrdiff_t>(*last));
  return join(mapped(words, [](const std::string& word) { return shell_word(word); }), " ");
}

}  // namespace

std::string command_of(const Lease& lease) {
  const Holder& holder = lease.holder;
  if (holder.kind == HolderKind::starting || holder.kind == HolderKind::probe) return "";
  const ProcessId& main = holder.processes.main;
  auto words = holder.words != 0 && holder.processes.caller ? words_of(holder, *holder.processes.caller, holder.words)
                                                            : std::nullopt;
  if (!words) words = words_of(holder, main, std::nullopt);
  if (words) return *words;
  return holder.program.empty() && is_surely_alive(main) ? read_proc(main.pid, "comm").value_or("") : holder.program;
}

std::string command_of(const Waiter& waiter) {
  const Holder& holder = waiter.holder;
  return holder.words == 0 ? holder.program
                           : words_of(holder, holder.processes.main, holder.words).value_or(holder.program);
}

}  // namespace gpuslot
