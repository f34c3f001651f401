gpuslot_library(health SOURCES card idle_memory layout marks observe use NEEDS leases)

# Apart, so that the hook loads no library.
gpuslot_library(health_tools SOURCES check host_status offline operator_lock probe NEEDS health vendor_tools)
