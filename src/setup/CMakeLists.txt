gpuslot_library(setup SOURCES folders host installation nvidia_nodes podman snapshot NEEDS config cdi)
target_include_directories(setup SYSTEM PRIVATE ${TOML_INCLUDE_DIR})

file(RELATIVE_PATH to_libexec ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/gpuslot)
file(RELATIVE_PATH to_data ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/gpuslot)
target_compile_definitions(setup PUBLIC GPUSLOT_VERSION="${PROJECT_VERSION}"
                           PRIVATE GPUSLOT_BIN_TO_LIBEXEC="${to_libexec}" GPUSLOT_BIN_TO_DATA="${to_data}")
