gpuslot_library(fence SOURCES cgroup fence filter_v1 filter_v2 limits protocol service NEEDS inventory)

add_executable(gpuslot-fence-service main.cpp)
target_link_libraries(gpuslot-fence-service PRIVATE fence sandbox PkgConfig::service)
install(TARGETS gpuslot-fence-service DESTINATION ${GPUSLOT_LIBEXEC})
