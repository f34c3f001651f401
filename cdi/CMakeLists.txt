gpuslot_library(cdi SOURCES installed spec validate NEEDS inventory yaml)
