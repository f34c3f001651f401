install(PROGRAMS autopkgtest-virt-podman+gpuslot autopkgtest-virt-qemu+gpuslot TYPE BIN)
install(FILES gpuslot_backend.py DESTINATION share/gpuslot)
install(PROGRAMS debci-pretest htcondor-job DESTINATION ${GPUSLOT_LIBEXEC})
install(PROGRAMS debci/test-package DESTINATION share/debci/backends/gpuslot)
