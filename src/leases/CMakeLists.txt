gpuslot_library(leases SOURCES acquire claim confinement jobs overview picker placement recovery sleeper table
                NEEDS export health history)
