gpuslot_library(cdi SOURCES installed spec validate yaml NEEDS inventory PkgConfig::yaml)
