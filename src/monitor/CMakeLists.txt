gpuslot_library(monitor SOURCES end idle_watch monitor supervision tell termination wanted NEEDS faults)
