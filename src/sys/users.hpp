#pragma once

#include <sys/types.h>

#include <string>

namespace gpuslot {

/// Our user id outside the user namespace that a rootless engine runs its hooks in.
uid_t host_uid();
/// In any other, every user but ours has the same id.
bool in_first_user_namespace();
/// Root on the host, not merely in a user namespace.
bool is_real_root();

/// The name in /etc/passwd, or the number. It never waits for a directory server.
std::string local_user_name(uid_t uid);
/// The name to print: from the name service in a program that has called use_name_service, else the local one.
std::string user_name(uid_t uid);

/// Puts user_name in the place of each user_mark.
std::string with_user_names(std::string_view text);

/// Not for the hook, which is linked statically and so cannot load the name service's modules.
void use_name_service();
/// What user_name calls.
extern std::string (*find_user_name)(uid_t uid);

}  // namespace gpuslot
