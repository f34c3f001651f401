// gpuslot-service, which `gpuslot service` executes. It is a program of its own so that no job pays for loading
// systemd's library.
#include "client/service_process.hpp"
#include "observe/readings.hpp"
#include "service/service.hpp"
#include "sys/warn.hpp"

int main(int argc, char** argv) {
  using namespace gpuslot;
  return run_main([&] {
    log_every_failure();
    use_vendor_libraries();
    const Service::Ending ending = Service(argc > 1 && std::string_view(argv[1]) == on_demand_flag).run();
    if (ending == Service::Ending::to_start_again) start_service();
    return 0;
  });
}
