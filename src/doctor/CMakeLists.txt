gpuslot_library(doctor SOURCES account engine examine jobs spec NEEDS setup confine scheduler_tools)
