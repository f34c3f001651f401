gpuslot_library(faults SOURCES examination kernel_faults marking probe protocol startable verdict NEEDS confine observe)
