gpuslot_library(doctor SOURCES account engine examine gpus health jobs spec vfio NEEDS setup confine scheduler_tools)
