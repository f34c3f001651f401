gpuslot_library(admin SOURCES check drain leave_fence offline recovery unleased NEEDS faults observe_tools)
