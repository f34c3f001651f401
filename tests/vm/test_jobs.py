"""Fenced jobs under systemd."""

from shlex import quote

import pytest
from host import IMAGE, OPENS, run_command
from machine import until

PROBE = OPENS.format("/srv/probe")


def fenced(script, options=""):
    return f"gpuslot run --gpu slot1 {options} -- sh -ec {quote(script)}"


def test_a_fenced_job_has_a_cgroup_that_outlasts_a_reload_and_its_caller_is_not_fenced(host, user):
    reload = "systemctl daemon-reload" if user == "root" else "systemctl --user daemon-reload"
    cgroup, inside, outside = host.output(f"{fenced(f'cat /proc/self/cgroup; echo; {reload}; {PROBE}')}; echo; {PROBE}", user=user).split("\n\n")
    assert "/gpuslot-job-" in cgroup
    assert inside.split() == host.nodes("slot1") and len(outside.split()) == 7
    until(lambda: not host.output("find /sys/fs/cgroup -name 'gpuslot-job-*'"), "the cgroup to go")


def test_a_fenced_job_has_its_slots_limits(host, user):
    host.configure("defaults: {memory: 64M%s}" % (", cpus: 1" if user == "root" else ""))
    host.run(fenced("dd if=/dev/zero of=/dev/null bs=200M count=1"), user=user, code=137)
    assert host.output(fenced("nproc"), user=user) == ("1" if user == "root" else "2")


def test_a_controller_that_is_not_delegated_refuses_a_job_that_insists(host):
    host.configure("defaults: {cpus: 1}")
    assert "cpuset controller, which is not delegated" in host.run(fenced("true", "--fence"), user="ci1", code=1).stderr
    assert "without its slot's limits" in host.run(fenced("true"), user="ci1").stderr


def test_a_fenced_jobs_container_works(host, user):
    container = f"{run_command('podman', 'any', '--rm')} {IMAGE} sh -ec {quote(OPENS.format('/probe'))}"
    assert host.output(fenced(container), user=user).split() == host.nodes("slot1")


@pytest.mark.parametrize("delegate", ["yes", "no"])
def test_a_system_services_job_is_fenced(host, delegate):
    service = f"systemd-run --quiet --wait --pipe --uid=ci1 --property=Delegate={delegate} --expand-environment=no --unit=worker-{delegate}"
    cgroup, nodes = host.output(f"{service} {fenced(f'cat /proc/self/cgroup; echo; {PROBE}')}").split("\n\n")
    assert f"/worker-{delegate}.service/gpuslot-job-" in cgroup and nodes.split() == host.nodes("slot1")


HARDENING = """ProtectSystem=strict ProtectHome=yes PrivateTmp=yes PrivateMounts=yes PrivateNetwork=yes PrivateIPC=yes PrivateUsers=yes
    NoNewPrivileges=yes CapabilityBoundingSet= ProtectKernelTunables=yes ProtectKernelModules=yes ProtectKernelLogs=yes ProtectHostname=yes
    ProtectProc=invisible ProcSubset=pid RestrictNamespaces=yes RestrictRealtime=yes RestrictSUIDSGID=yes RestrictAddressFamilies=AF_UNIX
    LockPersonality=yes MemoryDenyWriteExecute=yes SystemCallFilter=@system-service SystemCallArchitectures=native UMask=0777 RemoveIPC=no""".split()


def in_unit(*properties):
    return "systemd-run --quiet --wait --pipe --uid=ci1 --expand-environment=no " + " ".join(f"--property={quote(each)}" for each in properties)


@pytest.mark.parametrize("more", [["ProtectControlGroups=yes"], ["ProtectControlGroupsEx=strict", "PrivatePIDs=yes"],
                                  ["ProtectControlGroupsEx=private", "Delegate=yes"], ["DevicePolicy=closed", "DeviceAllow=char-drm rw"]], ids=" ".join)
def test_a_hardened_units_job_is_fenced(host, more):
    result = host.run(f"{in_unit(*HARDENING, *more)} {fenced(f'sleep 1; {PROBE}')}")
    assert (result.stdout.split(), result.stderr) == (host.nodes("slot1"), "")


@pytest.mark.parametrize("option,named", [("PrivateDevices=yes", "PrivateDevices=yes"), ("DevicePolicy=closed", "DeviceAllow=char-drm rw"),
                                          ("DeviceAllow=/dev/fuse rw", "DeviceAllow=char-drm rw")])
def test_an_option_that_closes_the_gpus_is_named(host, option, named):
    assert named in host.run(f"{in_unit(option)} gpuslot run true", code=1).stderr
    assert named in host.output(f"{in_unit(option)} gpuslot doctor", code=1)


def test_with_the_manuals_option_systemd_oomd_can_end_a_unit_that_has_a_job(host):
    host.write("/run/systemd/system/work.slice", "[Slice]\nManagedOOMMemoryPressure=kill\nManagedOOMMemoryPressureLimit=5%\nMemoryHigh=40M\n")
    host.run("systemctl daemon-reload; systemctl start systemd-oomd")
    host.run(f"{in_unit('Slice=work.slice', 'OOMPolicy=kill')} gpuslot run -- python3 -c 'bytearray(b\"x\") * (200 << 20)'", code=None)
    until(lambda: "Killed /work.slice/" in host.output("journalctl -u systemd-oomd"), "oomd's word")
    until(lambda: host.states() == ["free"] * 3, "the job's end")


def test_a_job_that_is_detached_inside_another_outlives_it(host):
    host.configure("defaults: {memory: 200M}")
    inner = "gpuslot run -d -o inner.out --gpu slot0 -- cat /proc/self/cgroup"
    job = host.output(f"systemd-run --user --quiet --scope gpuslot run --gpu slot0 -- {inner}", user="ci1")
    host.run(f"gpuslot wait {job}")
    assert host.output("cat ~ci1/inner.out").count("gpuslot-job-") == 1 and not host.events("leased")[-1].get("nested")


def test_cancel_and_a_time_limit_end_a_rootless_container(host):
    host.hold("slot0", user="ci1")
    host.run("gpuslot cancel slot0")
    assert host.states() == ["free"] * 3
    host.configure("defaults: {time_limit: 5s}")
    host.hold("slot0", user="ci1")
    until(lambda: not host.output("podman ps -q", user="ci1"), "the container to end")
    assert host.events("cancelled")[-1]["message"] == "its time limit has passed"


@pytest.mark.parametrize("kills", ["no", "yes"])
def test_a_detached_job_outlives_a_logout_or_is_refused(host, kills):
    def login(script, **options):
        """In a session of logind's, which ends with the script."""
        result = host.run(f"systemd-run --quiet --wait --pipe --expand-environment=no --property=KillMode=process runuser --login ci2 -c {quote(script)}", **options)
        until(lambda: "active" not in host.output("loginctl list-sessions --no-legend | awk '$3 == \"ci2\" && $6 !~ /manager/ {print $1}' | "
                                                  "xargs -r loginctl show-session -P State", code=None), "the logout")
        return result

    host.write("/run/systemd/logind.conf.d/kill.conf", f"[Login]\nKillUserProcesses={kills}\n")
    host.run("usermod -aG gpuslot ci2; rm -f /tmp/go; systemctl restart systemd-logind")
    detach = "grep -q session- /proc/self/cgroup && " + fenced(f"until test -e /tmp/go; do sleep 1; done; {PROBE}", "--detach --output out")
    try:
        if kills == "yes":
            assert "sudo loginctl enable-linger ci2" in login(detach, code=1).stderr
            host.add_worker("ci2")
        job = login(detach).stdout.strip()
        until(lambda: kills == "no" or not host.output("find /sys/fs/cgroup -name 'session-*.scope' -path \"*/user-$(id -u ci2).slice/*\""), "the session's end")
        assert host.output(f"touch /tmp/go; gpuslot wait {job}; cat ~ci2/out").split() == host.nodes("slot1")
    finally:
        host.run("rm /run/systemd/logind.conf.d/kill.conf; loginctl disable-linger ci2; gpasswd -d ci2 gpuslot; systemctl restart systemd-logind")
