#pragma once

#include <sys/types.h>

#include "sys/text.hpp"

namespace gpuslot {

struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string home;

  /// Looks up a user by name. Throws Exit::usage if there is no such user.
  static Account named(const std::string& name);
};

/// A root directory with this program and its libraries, so that a container needs no image. The directory belongs to
/// the user who starts the containers, and is filled and removed with that user's rights.
class ContainerRoot {
 public:
  ContainerRoot(Account user, const Strings& vendors);
  ContainerRoot(const ContainerRoot&) = delete;
  ContainerRoot& operator=(const ContainerRoot&) = delete;
  ~ContainerRoot();

  [[nodiscard]] const Account& user() const { return user_; }
  /// Replaces the calling process with podman, run as the user. The container gets the CDI device `device`, counts as
  /// part of the lease `job`, and runs gpuslot with the arguments `words`.
  [[noreturn]] void run(const std::string& device, const std::string& job, const Strings& words) const;

 private:
  void fill(const Strings& libraries) const;
  void remove() const;

  Account user_;
  std::string directory_;
  Strings library_directories_;
};

}  // namespace gpuslot
