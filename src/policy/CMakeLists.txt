gpuslot_library(policy SOURCES capacity decide lease overview picker placement subset NEEDS inventory)
