gpuslot_library(hooks SOURCES autopkgtest dev_directory isolation libraries mounts oci overrides passed_nodes podman poststop
                precreate prestart rewrite vendor_hook NEEDS client sandbox)

add_executable(gpuslot-hook main.cpp)
target_link_libraries(gpuslot-hook PRIVATE hooks $<$<BOOL:${GPUSLOT_STATIC_HOOK}>:-static-pie>)

gpuslot_install_program(gpuslot-hook ${GPUSLOT_LIBEXEC})
# src/sys/paths.hpp explains the name.
install(FILES profile.sh DESTINATION ${GPUSLOT_DATA} RENAME profile,Apptainer-needs-gpuslot-run.sh)
