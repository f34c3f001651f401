// Looks up users' names through the name service. This is a file of its own so that the static hook can leave it out.
#include <pwd.h>

#include <map>

#include "sys/users.hpp"

namespace gpuslot {

void use_name_service() {
  find_user_name = [](uid_t uid) {
    static std::map<uid_t, std::string> known;
    const auto [name, is_new] = known.try_emplace(uid, std::to_string(uid));
    if (is_new) {
      if (const passwd* entry = getpwuid(uid)) name->second = entry->pw_name;
    }
    return name->second;
  };
}

}  // namespace gpuslot
