gpuslot_library(monitor SOURCES end monitor supervision termination NEEDS faults)
