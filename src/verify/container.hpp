#pragma once

#include <sys/types.h>

#include "sys/text.hpp"

namespace gpuslot {

struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string home;

  /// Throws Exit::usage if there is no such user.
  static Account named(const std::string& name);
};

/// A root directory with this program and its libraries, so that a container needs no image. It belongs to the user who
/// starts the containers, and it is they who fill it and remove it.
class ContainerRoot {
 public:
  ContainerRoot(Account user, const Strings& vendors);
  ContainerRoot(const ContainerRoot&) = delete;
  ContainerRoot& operator=(const ContainerRoot&) = delete;
  ~ContainerRoot();

  [[nodiscard]] const Account& user() const { return user_; }
  /// Makes the calling process the user's podman, which runs `gpuslot WORD...` with this CDI device.
  [[noreturn]] void run(const std::string& device, const std::string& job, const Strings& words) const;

 private:
  void fill(const Strings& libraries) const;
  void remove() const;

  Account user_;
  std::string directory_;
  Strings library_directories_;
};

}  // namespace gpuslot
