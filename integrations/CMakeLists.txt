install(PROGRAMS autopkgtest-virt-podman+gpuslot TYPE BIN)
install(PROGRAMS debci-pretest htcondor-job DESTINATION ${GPUSLOT_LIBEXEC})
