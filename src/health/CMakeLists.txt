gpuslot_library(health SOURCES card condition marks probe use NEEDS inventory)
