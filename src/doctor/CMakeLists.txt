gpuslot_library(doctor SOURCES account engine examine gpus guard health jobs spec vfio NEEDS allocation setup confine scheduler_tools)
