gpuslot_library(faults SOURCES examination kernel_faults marking operator_lock probe protocol startable verdict NEEDS confine observe)
