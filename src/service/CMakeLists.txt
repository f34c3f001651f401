gpuslot_library(service SOURCES actions adoption confinement connections end_foreign event_loop exit_codes grants holders pace requests rights scribe
                service startup store tasks upgrade watch workers NEEDS admin PkgConfig::systemd)

add_executable(gpuslot-service main.cpp)
target_link_libraries(gpuslot-service PRIVATE service)
gpuslot_install_program(gpuslot-service ${GPUSLOT_LIBEXEC})
