gpuslot_library(doctor SOURCES account engine examine gpus jobs spec NEEDS setup confine scheduler_tools)
