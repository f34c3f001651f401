gpuslot_library(client SOURCES acquire connection fatal_signals protocol service_process NEEDS allocation installed)
