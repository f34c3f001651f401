gpuslot_library(export SOURCES allocation gres htcondor slurm slurm_files NEEDS inventory)
