# systemd and udev read these folders under both /usr and /usr/local.
set(units lib/systemd/system)
install(FILES systemd/gpuslot-fence.socket systemd/gpuslot-check.timer systemd/gpuslot-setup.path DESTINATION ${units})
install(FILES systemd/worker.conf DESTINATION ${GPUSLOT_DATA})
install(FILES systemd/worker.conf DESTINATION ${units}/debci-worker@.service.d RENAME gpuslot.conf)
install(FILES udev/90-gpuslot.rules DESTINATION lib/udev/rules.d)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME gpuslot.conf)

configure_file(install_units.cmake.in install_units.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install_units.cmake)
