#include "service/adoption.hpp"

#include <unistd.h>

#include "sys/file.hpp"
#include "sys/text.hpp"

namespace gpuslot {
namespace {

constexpr Duration between_looks_at_parent{250};

}  // namespace

Adoption::Adoption(bool is_on_demand) {
  if (is_on_demand) next_look_ = uptime() + between_looks_at_parent;
}

bool Adoption::keeps_conmon_waiting() {
  if (!next_look_ || uptime() < *next_look_) return false;
  const pid_t parent = getppid();
  if (read_attribute(fmt::format("/proc/{}/comm", parent)) != "conmon") {
    next_look_.reset();
    return false;
  }
  next_look_ = uptime() + between_looks_at_parent;
  return read_attribute(fmt::format("/proc/{0}/task/{0}/children", parent)) == std::to_string(getpid());
}

}  // namespace gpuslot
