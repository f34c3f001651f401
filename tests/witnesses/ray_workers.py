"""Has Ray start two workers with one GPU each. Prints what the command in the arguments says in each, as JSON."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

# Ray asks the metadata addresses of several clouds unless it finds this file.
assert [name for _, name in socket.if_nameindex()] == ["lo"] and Path("~/ray_bootstrap_config.yaml").expanduser().exists()

import ray  # noqa: E402


@ray.remote(num_gpus=1)
class Worker:
    def run(self, command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


ray.init(num_cpus=2, num_gpus=2, include_dashboard=False, object_store_memory=100 << 20, _node_ip_address="127.0.0.1",
         _temp_dir=f"{os.environ['XDG_RUNTIME_DIR']}/ray")
workers = [Worker.remote(), Worker.remote()]
print(json.dumps(ray.get([worker.run.remote(sys.argv[1:]) for worker in workers])))
ray.shutdown()
