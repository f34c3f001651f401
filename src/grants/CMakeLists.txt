gpuslot_library(grants SOURCES acquire fatal_signals NEEDS allocation monitor)
