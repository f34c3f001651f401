gpuslot_library(vendor_nvidia SOURCES information nvidia signs NEEDS hardware)
gpuslot_library(vendor_nvidia_tools SOURCES cuda facts mig nodes nvml probe refresh runtime spec tools use work
                NEEDS vendor_nvidia library yaml)
