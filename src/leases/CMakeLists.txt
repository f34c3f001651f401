gpuslot_library(leases SOURCES acquire claim jobs overview picker placement sleeper table NEEDS health history)
