add_executable(gpuslot cdi.cpp doctor.cpp health.cpp jobs.cpp list.cpp log.cpp main.cpp metrics.cpp output.cpp
               report.cpp schedulers.cpp shell_failure.cpp setup.cpp status.cpp verify.cpp)
target_link_libraries(gpuslot PRIVATE doctor jobs verify name_service CLI11::CLI11)
gpuslot_install_program(gpuslot ${CMAKE_INSTALL_BINDIR})
