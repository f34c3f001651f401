gpuslot_library(policy SOURCES capacity condition decide lease order overview picker placement subset turn NEEDS inventory)
