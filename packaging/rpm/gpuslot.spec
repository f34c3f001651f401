# With --without static it needs no static library, and each container and job starts a little later.
%bcond_without static

%global units %{_prefix}/lib/systemd/system
%global triggers gpuslot.socket gpuslot-check.timer gpuslot-setup.path

Name:           gpuslot
Version:        0.5.0
Release:        1%{?dist}
Summary:        Give each container or job a GPU of its own
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  cmake >= 3.25
BuildRequires:  gcc-c++
BuildRequires:  ninja-build
BuildRequires:  cmake(CLI11)
BuildRequires:  cmake(nlohmann_json) >= 3.11
BuildRequires:  pkgconfig(fmt)
BuildRequires:  pkgconfig(libdrm)
BuildRequires:  pkgconfig(libseccomp)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(tomlplusplus)
BuildRequires:  pkgconfig(yaml-cpp)
%if %{with static}
# The hook and the C++ libraries are linked statically, because they start with every container and job.
BuildRequires:  glibc-static
BuildRequires:  libseccomp-static
BuildRequires:  libstdc++-static
BuildRequires:  yaml-cpp-static
%endif
Requires(pre):  shadow-utils
Recommends:     hwdata
Recommends:     podman >= 4.3

%description
gpuslot splits a multi-GPU host into slots and leases them to containers and
jobs. It is a CDI spec and an OCI hook, so podman stays unchanged. The kernel
hides the other GPUs, for rootless containers too.

%prep
%autosetup

# Without Fedora's macros for CMake and systemd, so that any rpmbuild can build it. The tests need root.
%build
%set_build_flags
cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=%{_prefix} -DBUILD_TESTING=OFF \
      -DCMAKE_INSTALL_LIBEXECDIR=libexec -DGPUSLOT_STATIC_HOOK=%{with static}
cmake --build build %{?_smp_mflags}

%install
DESTDIR=%{buildroot} cmake --install build
install -d %{buildroot}%{_sysconfdir}/gpuslot

%pre
getent group gpuslot >/dev/null || groupadd --system gpuslot

%post
if [ -d /run/systemd/system ]; then
  # Release 0.4 had two services.
  systemctl stop gpuslot-fence.socket gpuslot-health.socket gpuslot-fence.service gpuslot-health.service 2>/dev/null || :
  systemctl daemon-reload || :
  systemctl start %{triggers} || :
  systemctl try-restart gpuslot.service || :
fi
gpuslot setup || echo "gpuslot: the package is installed. Mend the above, then run: sudo gpuslot setup" >&2

# Before the hook goes: podman would fail on it for every container. The leases stay, for a later installation.
%preun
if [ "$1" -eq 0 ]; then
  if [ -d /run/systemd/system ]; then
    systemctl stop %{triggers} gpuslot-setup.service gpuslot-check.service gpuslot.service || :
  fi
  rm -rf /etc/containers/containers*.conf.d/zz-gpuslot.conf /run/cdi/gpuslot.json /run/gpuslot/hooks.d \
    /run/gpuslot/*.sock /run/gpuslot/twins/*
  rm -f /run/gpuslot/guard/* /run/gpuslot/guard-canary /run/systemd/system/*.d/gpuslot-guard.conf
  umount /run/gpuslot/guard 2>/dev/null || :
  [ "$(readlink /etc/cdi/gpuslot.json)" != /run/cdi/gpuslot.json ] || rm /etc/cdi/gpuslot.json
fi

%postun
if [ -d /run/systemd/system ]; then systemctl daemon-reload || :; fi
# A container calls the hook when it ends. If there is none, crun can die of a broken pipe, and podman rm fails.
if [ "$1" -eq 0 ] && [ -n "$(ls -A /run/gpuslot/leases 2>/dev/null)" ]; then
  install -D /dev/stdin %{_prefix}/libexec/gpuslot/gpuslot-hook <<'STAND_IN'
#!/bin/sh
# For the containers that were running when gpuslot was removed. Delete this folder once they have gone.
cat >/dev/null
test "$1" = poststop
STAND_IN
fi

%files
%license LICENSE
%doc README.md CHANGELOG.md SECURITY.md docs examples
%dir %{_sysconfdir}/gpuslot
%{_bindir}/*gpuslot*
%{_prefix}/libexec/gpuslot/
%{_datadir}/gpuslot/
%{_datadir}/debci/
%{_datadir}/bash-completion/
%{_datadir}/zsh/
%{_mandir}/man?/*gpuslot*
%{units}/gpuslot*
%{units}/*.wants/
%{units}/*.d/
%{_prefix}/lib/systemd/user/*.d/
%{_prefix}/lib/sysusers.d/gpuslot.conf
%{_prefix}/lib/udev/rules.d/*-gpuslot.rules

%changelog
* Sat Jan 02 2027 gpuslot developers <gpuslot@example.org> - 0.5.0-1
- One service decides, and only root writes the state. CHANGELOG.md has the steps for an upgrade.

* Wed Dec 30 2026 gpuslot developers <gpuslot@example.org> - 0.4.0-1
- Fence jobs and probe cards by default. Add detached jobs, idle limits and unleased: deny.
- CHANGELOG.md has the steps for an upgrade.

* Sat Dec 26 2026 gpuslot developers <gpuslot@example.org> - 0.3.0-1
- Add fenced jobs, time limits, verdicts on cards, pools, verify and QEMU workers.
- Export the configuration for HTCondor again after upgrading.

* Fri Dec 25 2026 gpuslot developers <gpuslot@example.org> - 0.2.0-1
- First packaged release.
