#include "jobs/system_bus.hpp"

namespace gpuslot {

const Library& libsystemd() {
  static const std::optional<Library> library = Library::load({"libsystemd.so.0"});
  if (!library) throw Error("libsystemd.so.0 cannot be loaded");
  return *library;
}

void check_bus(int result, std::string_view operation) {
  if (result < 0) fail_errno(operation, {}, -result);
}

Bus open_bus(const std::string& address) {
  sd_bus* made = nullptr;
  check_bus(GPUSLOT_SD(sd_bus_new)(&made), "make a bus");
  Bus bus(made, GPUSLOT_SD(sd_bus_flush_close_unref));
  check_bus(GPUSLOT_SD(sd_bus_set_address)(made, address.c_str()), "set the bus's address");
  check_bus(GPUSLOT_SD(sd_bus_set_bus_client)(made, 1), "set up the bus");
  check_bus(GPUSLOT_SD(sd_bus_start)(made), "connect to " + address);
  return bus;
}

}  // namespace gpuslot
