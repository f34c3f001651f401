gpuslot_library(policy SOURCES capacity condition decide lease overview picker placement subset NEEDS inventory)
