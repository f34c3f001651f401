gpuslot_library(jobs SOURCES advice cancel cancel_foreign cancel_targets detach isolation job job_cgroup job_command login
                named_descriptors own_gpus parents relay requeue run running_process scope supervision system_bus wait witness
                work_under_way NEEDS faults library observe_tools)

add_executable(gpuslot-witness witness_main.cpp)
target_link_libraries(gpuslot-witness PRIVATE sys)
gpuslot_install_program(gpuslot-witness ${GPUSLOT_LIBEXEC})
