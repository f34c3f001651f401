gpuslot_library(doctor SOURCES account engine examine gpus health jobs spec NEEDS setup confine scheduler_tools)
