// A file of its own, so that the hook is linked without it.
#include <pwd.h>

#include <map>

#include "sys/users.hpp"

namespace gpuslot {

void use_name_service() {
  find_user_name = [](uid_t uid) {
    static std::map<uid_t, std::string> known;
    const auto [name, is_new] = known.try_emplace(uid, std::to_string(uid));
    if (const passwd* entry = is_new ? getpwuid(uid) : nullptr) name->second = entry->pw_name;
    return name->second;
  };
}

}  // namespace gpuslot
