#include "faults/operator_lock.hpp"

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {

void require_root(const std::string& command) {
  if (!is_real_root()) throw Error("only root can do this", "sudo gpuslot " + command);
}

void with_operator_lock(const std::function<void()>& action) {
  make_directories(paths::run);
  const Fd file = open_path(paths::operator_lock, O_RDWR | O_CREAT, 0600);
  while (true) {
    if (const FileLock lock = FileLock::whole(file, std::chrono::seconds(1))) return action();
  }
}

}  // namespace gpuslot
