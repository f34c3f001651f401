#include "discovery/nvidia.hpp"

#include <algorithm>

#include "doctor/spec.hpp"
#include "health/nvml.hpp"

namespace gpuslot {

void examine_nvidia(const HostPlan& plan, Findings& findings) {
  const Inventory& inventory = plan.compiled.inventory;
  const nvidia::SpecState& spec = plan.compiled.nvidia_spec;
  const std::string regenerate =
      "sudo nvidia-ctk cdi generate --output=" + shell_word(spec.path.empty() ? "/etc/cdi/nvidia.yaml" : spec.path) +
      " && sudo gpuslot setup";
  for (const auto& flaw : spec.flaws) findings.push_back({"NVIDIA's CDI spec is out of date: " + flaw, regenerate});
  const Selection offered = inventory.offered();
  const auto first =
      std::ranges::find_if(offered, [&](std::size_t gpu) { return nvidia::is_compute_gpu(inventory.gpus[gpu]); });
  if (first == offered.end()) return;
  if (spec.path.empty()) {
    findings.push_back(
        {"NVIDIA's own CDI spec, of kind nvidia.com/gpu, is not in /etc/cdi or /run/cdi, so containers "
         "get no libcuda or other driver library, and MIG devices are not slots. The program that "
         "writes it is in NVIDIA's package nvidia-container-toolkit-base",
         regenerate});
  }
  const std::vector<Node>& control = inventory.gpus[*first].control;
  if (std::ranges::find(control, nvidia::uvm_node, &Node::path) == control.end()) {
    findings.push_back({"there is no /dev/nvidia-uvm, which CUDA needs and a container cannot load the module for",
                        "sudo modprobe nvidia-uvm && echo nvidia-uvm | sudo tee /etc/modules-load.d/nvidia-uvm.conf && "
                        "sudo gpuslot setup"});
  }
  if (const std::string error = ask_nvml(inventory).error; !error.empty()) {
    findings.push_back({"foreign use of NVIDIA GPUs cannot be seen through NVML: " + error, "nvidia-smi", false});
  }
}

}  // namespace gpuslot
