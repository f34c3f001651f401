gpuslot_library(vendor_amd SOURCES amd kind signs topology use NEEDS hardware)
gpuslot_library(vendor_amd_tools SOURCES kfd probe runtime tools NEEDS vendor_amd library)
