gpuslot_library(vendor_intel SOURCES intel NEEDS hardware)
gpuslot_library(vendor_intel_tools SOURCES probe tools NEEDS vendor_intel)
