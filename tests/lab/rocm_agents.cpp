// Prints a line for each GPU that the ROCm runtime offers: its bus address and architecture.
// A partition's number takes the place of the function in the address.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>

namespace {

hsa_status_t print_if_gpu(hsa_agent_t agent, void* /*unused*/) {
  hsa_device_type_t type{};
  std::array<char, 64> name{};
  unsigned address = 0;
  hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
  if (type == HSA_DEVICE_TYPE_GPU) {
    hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, name.data());
    hsa_agent_get_info(agent, std::bit_cast<hsa_agent_info_t>(HSA_AMD_AGENT_INFO_BDFID), &address);
    std::printf("%02x:%02x.%x %s\n", address >> 8, address >> 3 & 31, address & 7, name.data());
  }
  return HSA_STATUS_SUCCESS;
}

}  // namespace

int main() {
  hsa_status_t status = hsa_init();
  if (status == HSA_STATUS_SUCCESS) status = hsa_iterate_agents(print_if_gpu, nullptr);
  if (status != HSA_STATUS_SUCCESS) std::printf("ROCm failed with %#x\n", static_cast<unsigned>(status));
  std::fflush(stdout);
  std::_Exit(status == HSA_STATUS_SUCCESS ? 0 : 1);  // the stand-in driver cannot answer the runtime's shutdown
}
