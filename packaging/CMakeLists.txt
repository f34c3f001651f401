# systemd and udev read these folders under both /usr and /usr/local.
set(units lib/systemd/system)
install(FILES systemd/gpuslot.socket systemd/gpuslot-check.timer
        systemd/gpuslot-setup.path DESTINATION ${units})
install(FILES systemd/worker.conf DESTINATION ${GPUSLOT_DATA})
install(FILES prometheus/alerts.yml config.example.yaml DESTINATION ${GPUSLOT_DATA})
install(FILES systemd/worker.conf DESTINATION ${units}/debci-worker@.service.d RENAME gpuslot.conf)
install(FILES systemd/podman-restart.conf DESTINATION lib/systemd/user/podman-restart.service.d RENAME gpuslot.conf)
install(FILES udev/90-gpuslot.rules DESTINATION lib/udev/rules.d)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME gpuslot.conf)

configure_file(install_units.cmake.in install_units.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install_units.cmake)

set(GPUSLOT_ZSH_DIR share/zsh/site-functions CACHE STRING "Where zsh looks for completions, below the prefix")
install(FILES completions/_gpuslot DESTINATION ${GPUSLOT_ZSH_DIR})
install(FILES completions/gpuslot.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME gpuslot)
install(FILES ../docs/man/gpuslot.1 ../docs/man/autopkgtest-virt-podman+gpuslot.1
        ../docs/man/autopkgtest-virt-qemu+gpuslot.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ../docs/man/gpuslot.yaml.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
