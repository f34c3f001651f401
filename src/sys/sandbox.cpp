#include "sys/sandbox.hpp"

#include <seccomp.h>

#include <cerrno>
#include <memory>

#include "sys/error.hpp"

namespace gpuslot {

void restrict_system_calls(std::initializer_list<const char*> allowed) {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release);
  const auto expect = [](int result) {
    if (result < 0) fail_errno("install the seccomp filter", {}, -result);
  };
  expect(filter ? 0 : -ENOMEM);
  const auto basics = {"brk", "mmap", "mmap2", "munmap", "futex", "write", "close", "exit_group"};
  for (const auto& names : {basics, allowed}) {
    for (const char* name : names) {
      // A negative number need not be an error. Where socketcall() exists, as on ppc64el, libseccomp gives the socket
      // calls negative numbers, and accepts those in a rule.
      const int number = seccomp_syscall_resolve_name(name);
      if (number == __NR_SCMP_ERROR) throw Error(fmt::format("libseccomp does not know the system call {}", name));
      expect(seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW, number, 0));
    }
  }
  expect(seccomp_load(filter.get()));
}

}  // namespace gpuslot
