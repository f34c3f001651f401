gpuslot_library(service SOURCES actions confinement connections event_loop exit_codes grants holders pace requests rights scribe
                service startup store strangers tasks upgrade watch workers NEEDS admin PkgConfig::systemd)

add_executable(gpuslot-service main.cpp)
target_link_libraries(gpuslot-service PRIVATE service)
gpuslot_install_program(gpuslot-service ${GPUSLOT_LIBEXEC})
