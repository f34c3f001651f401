gpuslot_library(jobs SOURCES job run NEEDS health_tools allocation)
