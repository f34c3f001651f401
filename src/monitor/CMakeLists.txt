gpuslot_library(monitor SOURCES end monitor processes supervision termination NEEDS faults)
