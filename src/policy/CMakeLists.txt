gpuslot_library(policy SOURCES capacity decide lease order overview own_work picker placement subset tree turn NEEDS inventory)
