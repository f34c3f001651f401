gpuslot_library(monitor SOURCES ending processes watcher NEEDS faults)
