gpuslot_library(vendor_nvidia SOURCES nvidia NEEDS hardware)
gpuslot_library(vendor_nvidia_tools SOURCES mig nodes nvml spec tools NEEDS vendor_nvidia yaml ${CMAKE_DL_LIBS})
