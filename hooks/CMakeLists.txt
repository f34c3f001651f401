option(GPUSLOT_STATIC_HOOK "Link the hook statically, which more than halves the time that it takes to start" ON)

gpuslot_library(hooks SOURCES dev_folder isolation oci poststop precreate prestart rewrite NEEDS leases fence sandbox)

add_executable(gpuslot-hook main.cpp)
target_link_libraries(gpuslot-hook PRIVATE hooks $<$<BOOL:${GPUSLOT_STATIC_HOOK}>:-static-pie>)

install(TARGETS gpuslot-hook DESTINATION ${GPUSLOT_LIBEXEC})
install(FILES profile.sh DESTINATION ${GPUSLOT_DATA})
install(PROGRAMS autopkgtest-virt-podman+gpuslot TYPE BIN)
install(PROGRAMS debci-pretest htcondor-job DESTINATION ${GPUSLOT_LIBEXEC})
