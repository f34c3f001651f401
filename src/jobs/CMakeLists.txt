gpuslot_library(jobs SOURCES cancel isolation job own_gpus run running_process NEEDS grants observe_tools)
