#pragma once

#include <sys/types.h>

#include <string>

namespace gpuslot {

/// Returns our user id as it is outside the user namespace in which a rootless engine runs its hooks.
uid_t host_uid();
/// Returns whether this process is in the host's initial user namespace. In any other user namespace, every user but
/// ours appears with the same id.
bool in_first_user_namespace();
/// Returns whether this process is root on the host, and not merely in a user namespace.
bool is_real_root();

/// Returns the user's name in /etc/passwd, or else the id as text. Never waits for a directory server.
std::string local_user_name(uid_t uid);
/// Returns the name to print for a user. The name comes from the name service if the program has called
/// use_name_service, and otherwise from local_user_name.
std::string user_name(uid_t uid);

/// Replaces each user_mark in the text with that user's name.
std::string with_user_names(std::string_view text);

/// Makes user_name ask the name service. The hook must not call this, because it is linked statically and so cannot
/// load the name service's modules.
void use_name_service();
/// The function through which user_name looks a name up.
extern std::string (*find_user_name)(uid_t uid);

}  // namespace gpuslot
