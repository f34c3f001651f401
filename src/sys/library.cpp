#include "sys/library.hpp"

#include <dlfcn.h>
#include <link.h>

namespace gpuslot {

std::optional<Library> Library::load(const Strings& names) {
  for (const auto& name : names) {
    if (void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)) return Library(handle);
  }
  return std::nullopt;
}

void* Library::find(const char* name) const {
  void* function = dlsym(handle_, name);
  if (function == nullptr) throw LibraryError(fmt::format("the driver is too old to have {}", name), std::nullopt);
  return function;
}

Strings loaded_libraries() {
  Strings paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
        if (object->dlpi_name[0] == '/') static_cast<Strings*>(found)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

}  // namespace gpuslot
