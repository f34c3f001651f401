gpuslot_library(health SOURCES card idle_memory layout marks observe use NEEDS leases)

# Apart, so that the hook loads no library.
gpuslot_library(health_tools SOURCES check drain host_status offline operator_lock probe NEEDS ending health vendor_tools)
