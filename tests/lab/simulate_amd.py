"""What amdgpu and KFD put in sysfs. The values are those of real cards: a Radeon RX 6900 XT, an MI350X and a Ryzen 7040."""

from tree import add_node, at, link, write

KFD = "/sys/devices/virtual/kfd/kfd"
KFD_MAJOR = 120  # set aside for local use, so never a real device of this machine
IDLE_MEMORY = 285 << 20
ENDED_PID = 4194303  # the highest that Linux gives


def write_properties(folder, **values):
    write(f"{folder}/properties", "\n".join(f"{key} {value}" for key, value in values.items()))


def vram_of(gpu):
    return gpu.get("vram_mib", 512 if gpu.get("integrated") else 16368) << 20


def add_attributes(folder, gpu):
    files = {"mem_info_vram_total": vram_of(gpu), "mem_info_vram_used": IDLE_MEMORY, "gpu_busy_percent": 3,
             "vbios_version": "113-D4120100-100", "fw_version/mec_fw_version": "0x00000083", "fw_version/uvd_fw_version": "0x00000000"}
    sensors = {"name": "amdgpu", "in0_label": "vddgfx", "in0_input": 775, "temp1_label": "edge", "temp1_input": 56000}
    if gpu.get("integrated"):
        sensors |= {"in1_label": "vddnb", "in1_input": 650}
    else:
        files["mem_info_vram_vendor"] = "samsung"
        sensors |= {"temp2_label": "junction", "temp2_input": 59000, "temp3_label": "mem", "temp3_input": 54000}
    if "unique_id" in gpu:
        files["unique_id"] = gpu["unique_id"]
    if "hive" in gpu:
        files["xgmi_device_id"] = gpu["render"]
    elif not gpu.get("integrated"):
        sensors |= {"fan1_input": 0, "pwm1": 0}
    for name, value in (files | {f"hwmon/hwmon5/{name}": value for name, value in sensors.items()}).items():
        write(f"{folder}/{name}", value)


def gpu_id(gpu, partition=0):
    """The kernel hashes the partition's memory and its compute dies into it."""
    return 1000 + gpu["render"] + partition + 2000 * (gpu.get("partitions", 1) - 1)


def add_kfd(gpus):
    """One CPU node, then the GPUs in the order given, which need not be PCI order. A late one has no node yet."""
    link("/sys/class/kfd/kfd", KFD)
    write_properties(f"{KFD}/topology/nodes/0", simd_count=0, mem_banks_count=1, io_links_count=0, drm_render_minor=0)
    nodes = [(gpu, partition) for gpu in gpus if not gpu.get("late") for partition in range(gpu.get("partitions", 1))]
    for number, (gpu, partition) in enumerate(nodes, 1):
        domain, bus, device, function = (int(part, 16) for part in gpu["pci"].replace(".", ":").split(":"))
        folder = f"{KFD}/topology/nodes/{number}"
        write_properties(
            folder, simd_count=80, mem_banks_count=1, io_links_count=1, max_waves_per_simd=16, lds_size_in_kb=64,
            wave_front_size=32, array_count=4, simd_arrays_per_engine=2, cu_per_simd_array=10, simd_per_cu=2,
            max_slots_scratch_cu=32, gfx_target_version=gpu["gfx"], vendor_id=0x1002, device_id=int(gpu["device"], 16),
            location_id=bus << 8 | device << 3 | function | partition, domain=domain, num_xcc=1,
            drm_render_minor=gpu["render"] + partition, hive_id=gpu.get("hive", 0), num_sdma_engines=2,
            capability=0x2807A280, unique_id=int(gpu.get("unique_id", "0"), 16))
        write_properties(f"{folder}/io_links/0", type=2, node_from=number, node_to=0, weight=20)
        write(f"{folder}/gpu_id", gpu_id(gpu, partition))
        # An integrated GPU may borrow half of the host's memory, and KFD counts that as its own.
        memory = 31433977856 if gpu.get("integrated") else vram_of(gpu) // gpu.get("partitions", 1)
        write_properties(f"{folder}/mem_banks/0", heap_type=1, size_in_bytes=memory, width=256)
    if nodes:
        # KFD clears a process's entries some time after it has ended, and here never.
        write(f"{KFD}/proc/{ENDED_PID}/queues/0/gpuid", gpu_id(*nodes[0]))
        write(f"{KFD}/proc/{ENDED_PID}/vram_{gpu_id(*nodes[0])}", 4 << 30)


def generation():
    path = at(f"{KFD}/topology/generation_id")
    return int(path.read_text()) if path.exists() else 1


def finish(last_generation):
    """Adds what the ROCm runtime needs of the topology, and a snapshot leaves out."""
    write(f"{KFD}/dev", f"{KFD_MAJOR}:0")
    add_node("kfd", KFD_MAJOR, 0, "render")
    at(f"{KFD}/proc").mkdir(exist_ok=True)
    write(f"{KFD}/topology/generation_id", last_generation + 1)
    write(f"{KFD}/topology/system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 0")
    for node in at(f"{KFD}/topology/nodes").iterdir():
        folder = f"{KFD}/topology/nodes/{node.name}"
        values = dict(line.split() for line in (node / "properties").read_text().splitlines())
        is_gpu = values.get("simd_count") != "0"
        first_simd = 0x80001000 if is_gpu else 0
        write_properties(folder, **values | {"caches_count": 2 if is_gpu else 0, "cpu_core_id_base": 0, "simd_id_base": first_simd,
                                             "cpu_cores_count": int(not is_gpu)})
        write(f"{folder}/name", "ip discovery" if is_gpu else "")
        for cache, (level, size) in enumerate([(1, 32), (2, 2048)] if is_gpu else []):
            write_properties(f"{folder}/caches/{cache}", processor_id_low=first_simd, level=level, size=size, cache_line_size=128,
                             cache_lines_per_tag=0, association=0, latency=0, type=9, sibling_map=",".join("1" + "0" * 31))
        (node / "io_links").mkdir(exist_ok=True)
        if not is_gpu:
            write(f"/sys/devices/system/node/node{node.name}/cpulist", 0)
            at(f"/sys/devices/system/node/node{node.name}/cpu0").symlink_to("../../cpu/cpu0")
        if not (node / "gpu_id").exists():
            write(f"{folder}/gpu_id", 1000 + int(values.get("drm_render_minor", 0)) if is_gpu else 0)
        if not (node / "mem_banks/0").exists():
            write_properties(f"{folder}/mem_banks/0", heap_type=int(is_gpu), size_in_bytes=16 << 30, width=256)
