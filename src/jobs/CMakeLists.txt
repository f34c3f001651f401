gpuslot_library(jobs SOURCES cancel cancel_foreign isolation job own_gpus run running_process work_under_way
                NEEDS grants observe_tools)
