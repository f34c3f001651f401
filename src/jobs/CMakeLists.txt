gpuslot_library(jobs SOURCES cancel job keeper run NEEDS allocation monitor observe_tools)
