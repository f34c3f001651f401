# It is never static, as a vendor's probe may load the driver's library.
add_executable(gpuslot-probe main.cpp)
target_link_libraries(gpuslot-probe PRIVATE inventory vendor_tools)
gpuslot_install_program(gpuslot-probe ${GPUSLOT_LIBEXEC})
