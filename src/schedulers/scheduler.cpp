#include "schedulers/scheduler.hpp"

#include "sys/error.hpp"

namespace gpuslot {

Error unknown_gpus(const Variables& env, const char* name, const Error& cause, std::string_view see) {
  return Error(fmt::format("cannot tell which GPUs {}={} means: {}. See: {}", name, value_of(env, name).substr(0, 200),
                           cause.what(), see));
}

}  // namespace gpuslot
