gpuslot_library(observe SOURCES card idle_memory layout marks observe use NEEDS leases)

# Apart, so that the hook loads no library.
gpuslot_library(observe_tools SOURCES host_status readings NEEDS observe vendor_tools)
