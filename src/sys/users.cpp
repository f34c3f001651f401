#include "sys/users.hpp"

#include <pwd.h>

#include <cstdio>

#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {

bool in_first_user_namespace() {
  constexpr std::uint64_t initial_id = 0xEFFFFFFD;  // PROC_USER_INIT_INO
  return our_namespace("user") == initial_id;
}

uid_t host_uid() {
  const uid_t uid = geteuid();
  if (in_first_user_namespace()) return uid;
  for (const auto& line : split(read_attribute("/proc/self/uid_map").value_or(""), '\n')) {
    Strings words = split(line, ' ');
    std::erase(words, "");
    const auto range = mapped(words, [](const auto& word) { return parse_number<uid_t>(word).value_or(0); });
    if (range.size() == 3 && uid >= range[0] && uid - range[0] < range[2]) return range[1] + (uid - range[0]);
  }
  return uid;
}

bool is_real_root() { return geteuid() == 0 && in_first_user_namespace(); }

std::string local_user_name(uid_t uid) {
  std::string name = std::to_string(uid);
  if (FILE* file = std::fopen("/etc/passwd", "re")) {
    std::rewind(file);  // without this, glibc asks the kernel for the file's position before each entry
    const passwd* entry = fgetpwent(file);
    while (entry != nullptr && entry->pw_uid != uid) entry = fgetpwent(file);
    if (entry != nullptr) name = entry->pw_name;
    std::fclose(file);
  }
  return name;
}

std::string (*find_user_name)(uid_t) = local_user_name;

std::string with_user_names(std::string_view text) {
  std::string named;
  // Every second piece is the id in a mark, unless a job's name also contains the separating byte.
  bool is_mark = false;
  for (const auto& piece : split(text, '\x01')) {
    const auto uid = is_mark ? parse_number<uid_t>(piece) : std::nullopt;
    named += uid ? user_name(*uid) : piece;
    is_mark = !uid;
  }
  return named;
}

std::string user_name(uid_t uid) { return find_user_name(uid); }

}  // namespace gpuslot
