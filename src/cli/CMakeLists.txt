add_executable(gpuslot cdi.cpp completion.cpp declarations.cpp doctor.cpp gpu_options.cpp health.cpp help.cpp job_list.cpp
               jobs.cpp list.cpp main.cpp metrics.cpp output.cpp report.cpp schedulers.cpp setup.cpp shell_failure.cpp
               shown_host.cpp status.cpp status_json.cpp status_text.cpp suggestions.cpp syntax.cpp table.cpp verify.cpp)
target_link_libraries(gpuslot PRIVATE doctor jobs verify name_service CLI11::CLI11)
if(GPUSLOT_STATIC_HOOK)
  # Loading them would be a fifth of the time of `gpuslot run`. The C library stays shared, for NSS and the vendors' libraries.
  target_link_options(gpuslot PRIVATE -static-libstdc++ -static-libgcc)
endif()
gpuslot_install_program(gpuslot ${CMAKE_INSTALL_BINDIR})
