gpuslot_library(policy SOURCES capacity core dead_cards decide ending lease limits order overview own_work picker placement queue
                requeue round subset tree turn wanted NEEDS inventory)
