gpuslot_library(scheduler_slurm SOURCES allocation files gres node NEEDS inventory)
gpuslot_library(scheduler_slurm_tools SOURCES export findings sync tools NEEDS scheduler_slurm scheduler_sync)
