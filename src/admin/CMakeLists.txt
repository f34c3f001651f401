gpuslot_library(admin SOURCES check drain health_requests leave_fence offline recovery unleased NEEDS grants observe_tools)

add_executable(gpuslot-health-service health_service.cpp)
target_link_libraries(gpuslot-health-service PRIVATE admin listener)
gpuslot_install_program(gpuslot-health-service ${GPUSLOT_LIBEXEC})
