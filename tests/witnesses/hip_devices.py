"""Prints the PCI address of each GPU that the real HIP runtime offers."""

import ctypes
import os

hip = ctypes.CDLL("libamdhip64.so.5")
count = ctypes.c_int()
hip.hipGetDeviceCount(ctypes.byref(count))
for device in range(count.value):
    address = ctypes.create_string_buffer(32)
    assert hip.hipSetDevice(device) == 0 and hip.hipDeviceGetPCIBusId(address, len(address), device) == 0
    print(address.value.decode(), flush=True)
os._exit(0)  # The stand-in driver cannot answer the runtime's shutdown.
