# A vendor is a folder and a row here. Its folder makes the libraries vendor_NAME, which defines NAME::vendor(), and
# vendor_NAME_tools, which defines NAME::tools(). Where an export lists GPUs by vendor, it is in this order.
gpuslot_plugins(vendor Vendor hardware
  amd
  nvidia
  intel
)
