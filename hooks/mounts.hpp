// Two calls of the kernel's mount interface, which the C library offers only from glibc 2.36.
#pragma once

namespace gpuslot {

/// Makes a detached bind mount of `path`, relative to `directory`. Returns its descriptor, or -1 with errno set.
int clone_mount(int directory, const char* path);

/// Attaches a detached mount at `path`, relative to `directory`, or on that descriptor's own file if the path is empty.
/// Returns 0, or -1 with errno set.
int attach_mount(int mount, int directory, const char* path);

}  // namespace gpuslot
