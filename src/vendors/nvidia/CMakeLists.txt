gpuslot_library(vendor_nvidia SOURCES nvidia signs NEEDS hardware)
gpuslot_library(vendor_nvidia_tools SOURCES facts mig nodes nvml runtime spec tools use NEEDS vendor_nvidia library yaml)
