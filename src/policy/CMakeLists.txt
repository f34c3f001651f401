gpuslot_library(policy SOURCES capacity core decide ending lease limits order overview own_work picker placement queue round
                subset tree turn wanted NEEDS inventory)
