gpuslot_library(history SOURCES history NEEDS inventory)
