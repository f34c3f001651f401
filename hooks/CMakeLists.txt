gpuslot_library(hooks SOURCES autopkgtest dev_directory isolation libraries mounts oci overrides passed_nodes podman poststop
                precreate prestart rewrite vendor_hook NEEDS client sandbox)

add_executable(gpuslot-hook main.cpp)
target_link_libraries(gpuslot-hook PRIVATE hooks)
if(GPUSLOT_STATIC_HOOK)
  # Debian 12's C library for ppc64el cannot make a static program that is position-independent.
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static-pie HAS_STATIC_PIE)
  target_link_libraries(gpuslot-hook PRIVATE $<IF:$<BOOL:${HAS_STATIC_PIE}>,-static-pie,-static>)
endif()

gpuslot_install_program(gpuslot-hook ${GPUSLOT_LIBEXEC})
# src/sys/paths.hpp explains the name.
install(FILES profile.sh DESTINATION ${GPUSLOT_DATA} RENAME profile,Apptainer-needs-gpuslot-run.sh)
