gpuslot_library(jobs SOURCES cancel cancel_foreign cancel_targets detach isolation job own_gpus run running_process wait
                work_under_way
                NEEDS grants observe_tools)
