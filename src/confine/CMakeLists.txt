gpuslot_library(confine SOURCES bpf cgroup fence filter_v1 filter_v2 guard job_cgroup limits login processes
                protocol scope service NEEDS policy)


add_executable(gpuslot-fence-service main.cpp)
target_link_libraries(gpuslot-fence-service PRIVATE confine listener sandbox)
gpuslot_install_program(gpuslot-fence-service ${GPUSLOT_LIBEXEC})
