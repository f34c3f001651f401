gpuslot_library(doctor SOURCES account engine examine jobs nvidia slurm spec NEEDS setup leases fence nvml)
