#include "hooks/mounts.hpp"

#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace gpuslot {

int clone_mount(int directory, const char* path) {
  return static_cast<int>(syscall(SYS_open_tree, directory, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
}

int attach_mount(int mount, int directory, const char* path) {
  const unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | (*path == '\0' ? MOVE_MOUNT_T_EMPTY_PATH : 0);
  return static_cast<int>(syscall(SYS_move_mount, mount, "", directory, path, flags));
}

}  // namespace gpuslot
