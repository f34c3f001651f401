gpuslot_library(jobs SOURCES cancel cancel_foreign cancel_targets detach isolation job job_cgroup job_command login own_gpus
                run running_process scope supervision system_bus wait work_under_way
                NEEDS faults library observe_tools)
