gpuslot_library(vendor_amd SOURCES amd use NEEDS hardware)
gpuslot_library(vendor_amd_tools SOURCES tools NEEDS vendor_amd)
