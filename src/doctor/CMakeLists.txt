gpuslot_library(doctor SOURCES account engine examine gpus guard health jobs spec vfio NEEDS setup confine scheduler_tools)
