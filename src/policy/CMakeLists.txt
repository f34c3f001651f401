gpuslot_library(policy SOURCES capacity decide lease order overview picker placement subset tree turn NEEDS inventory)
