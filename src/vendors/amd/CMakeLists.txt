gpuslot_library(vendor_amd SOURCES amd cleaner kind signs topology use work NEEDS hardware)
gpuslot_library(vendor_amd_tools SOURCES kfd probe runtime tools NEEDS vendor_amd library)
