gpuslot_library(policy SOURCES capacity changes core dead_cards decide ending forecast gaps lease leftovers limits order overview own_work
                picker placement predecessors queue requeue round shares subset termination time_limits tree turn wanted NEEDS inventory)
