gpuslot_library(health SOURCES card examination idle_memory kernel_faults layout marks observe operator_lock probe protocol
                startable use verdict watcher NEEDS confine ending leases)

# Apart, so that the hook loads no library.
gpuslot_library(health_tools SOURCES check drain host_status offline readings recovery NEEDS health vendor_tools)

add_executable(gpuslot-health-service main.cpp)
target_link_libraries(gpuslot-health-service PRIVATE health_tools listener)
gpuslot_install_program(gpuslot-health-service ${GPUSLOT_LIBEXEC})
