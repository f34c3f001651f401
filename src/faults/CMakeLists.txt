gpuslot_library(faults SOURCES examination kernel_faults operator_lock probe protocol startable verdict NEEDS confine observe)
