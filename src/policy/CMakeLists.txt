gpuslot_library(policy SOURCES capacity condition decide lease order overview picker placement subset tree turn NEEDS inventory)
