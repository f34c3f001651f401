gpuslot_library(jobs SOURCES cancel job keeper run NEEDS allocation confine health_tools)
