#include <grp.h>
#include <pwd.h>

#include <set>

#include "inventory/compile.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

bool add_user(const std::string& name, std::set<unsigned>& uids) {
  const passwd* user = getpwnam(name.c_str());
  const auto uid = user != nullptr ? user->pw_uid : parse_number<unsigned>(name);
  if (uid) uids.insert(*uid);
  return uid.has_value();
}

bool add_group(const std::string& name, std::set<unsigned>& uids) {
  const group* found = getgrnam(name.c_str());
  if (found == nullptr) return false;
  const gid_t id = found->gr_gid;
  Strings members;
  for (char** member = found->gr_mem; *member != nullptr; ++member) members.emplace_back(*member);
  for (const auto& member : members) add_user(member, uids);
  // A group's list of members leaves out the users whose primary group it is.
  setpwent();
  while (const passwd* user = getpwent()) {
    if (user->pw_gid == id) uids.insert(user->pw_uid);
  }
  endpwent();
  return true;
}

}  // namespace

std::vector<unsigned> find_uids(const Strings& users, Strings& warnings) {
  std::set<unsigned> uids;
  for (const auto& name : users) {
    const bool is_group = name.starts_with('@');
    const bool is_known = is_group ? add_group(name.substr(1), uids) : add_user(name, uids);
    if (is_known) continue;
    add_once(warnings, fmt::format("{} in 'users' is no {} of this host", quote(name), is_group ? "group" : "user"));
  }
  return {uids.begin(), uids.end()};
}

}  // namespace gpuslot
