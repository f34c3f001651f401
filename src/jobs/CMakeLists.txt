gpuslot_library(jobs SOURCES advice cancel cancel_foreign cancel_targets change command_log detach isolation job job_cgroup
                job_command job_list login named_descriptors own_gpus own_state parents relay requeue retry run running_process
                saved_job scope supervision system_bus wait witness work_under_way NEEDS faults library observe_tools)
# libsystemd is loaded at run time, so only its headers are needed here.
target_include_directories(jobs SYSTEM PUBLIC ${systemd_INCLUDE_DIRS})

add_executable(gpuslot-witness witness_main.cpp)
target_link_libraries(gpuslot-witness PRIVATE sys)
gpuslot_install_program(gpuslot-witness ${GPUSLOT_LIBEXEC})
