gpuslot_library(health SOURCES card condition marks probe use NEEDS inventory)

# Apart, so that the hook loads no library.
gpuslot_library(nvml SOURCES nvml NEEDS health ${CMAKE_DL_LIBS})
