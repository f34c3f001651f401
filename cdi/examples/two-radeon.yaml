cdiVersion: "0.5.0"
kind: "vendor.com/gpu"
containerEdits:
  mounts:
    - hostPath: "/usr/local/share/gpuslot/profile,Apptainer-needs-gpuslot-run.sh"
      containerPath: "/etc/profile.d/gpuslot.sh"
      options:
        - "bind"
        - "ro"
        - "nosuid"
        - "nodev"
        - "noexec"
  hooks:
    - hookName: "poststop"
      path: "/usr/local/libexec/gpuslot/gpuslot-hook"
      args:
        - "gpuslot-hook"
        - "poststop"
      env:
        - "LC_ALL=C"
  deviceNodes:
    - path: "/dev/kfd"
    - path: "/dev/dri/renderD129"
      type: "c"
      major: 226
      minor: 129
    - path: "/dev/dri/card2"
      type: "c"
      major: 226
      minor: 2
    - path: "/dev/dri/renderD128"
      type: "c"
      major: 226
      minor: 128
    - path: "/dev/dri/card1"
      type: "c"
      major: 226
      minor: 1
devices:
  - name: "slot0"
    containerEdits:
      env:
        - "DRI_PRIME=pci-0000_09_00_0"
        - "GPUSLOT_CARD=/dev/dri/card2"
        - "GPUSLOT_PCI=0000:09:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD129"
        - "GPUSLOT_SLOT=slot0"
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
        - "VGL_DISPLAY=/dev/dri/card2"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "slot0"
          env:
            - "LC_ALL=C"
  - name: "slot1"
    containerEdits:
      env:
        - "DRI_PRIME=pci-0000_0c_00_0"
        - "GPUSLOT_CARD=/dev/dri/card1"
        - "GPUSLOT_PCI=0000:0c:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD128"
        - "GPUSLOT_SLOT=slot1"
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
        - "VGL_DISPLAY=/dev/dri/card1"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "slot1"
          env:
            - "LC_ALL=C"
  - name: "0000:09:00.0"
    containerEdits:
      env:
        - "DRI_PRIME=pci-0000_09_00_0"
        - "GPUSLOT_CARD=/dev/dri/card2"
        - "GPUSLOT_PCI=0000:09:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD129"
        - "GPUSLOT_SLOT=slot0"
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
        - "VGL_DISPLAY=/dev/dri/card2"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "0000:09:00.0"
          env:
            - "LC_ALL=C"
  - name: "09:00.0"
    containerEdits:
      env:
        - "DRI_PRIME=pci-0000_09_00_0"
        - "GPUSLOT_CARD=/dev/dri/card2"
        - "GPUSLOT_PCI=0000:09:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD129"
        - "GPUSLOT_SLOT=slot0"
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
        - "VGL_DISPLAY=/dev/dri/card2"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "09:00.0"
          env:
            - "LC_ALL=C"
  - name: "0000:0c:00.0"
    containerEdits:
      env:
        - "DRI_PRIME=pci-0000_0c_00_0"
        - "GPUSLOT_CARD=/dev/dri/card1"
        - "GPUSLOT_PCI=0000:0c:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD128"
        - "GPUSLOT_SLOT=slot1"
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
        - "VGL_DISPLAY=/dev/dri/card1"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "0000:0c:00.0"
          env:
            - "LC_ALL=C"
  - name: "0c:00.0"
    containerEdits:
      env:
        - "DRI_PRIME=pci-0000_0c_00_0"
        - "GPUSLOT_CARD=/dev/dri/card1"
        - "GPUSLOT_PCI=0000:0c:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD128"
        - "GPUSLOT_SLOT=slot1"
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
        - "VGL_DISPLAY=/dev/dri/card1"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "0c:00.0"
          env:
            - "LC_ALL=C"
  - name: "GPU-7d41a09c3be2f856"
    containerEdits:
      env:
        - "DRI_PRIME=pci-0000_0c_00_0"
        - "GPUSLOT_CARD=/dev/dri/card1"
        - "GPUSLOT_PCI=0000:0c:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD128"
        - "GPUSLOT_SLOT=slot1"
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
        - "VGL_DISPLAY=/dev/dri/card1"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "GPU-7d41a09c3be2f856"
          env:
            - "LC_ALL=C"
  - name: "any"
    containerEdits:
      env:
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "any"
          env:
            - "LC_ALL=C"
  - name: "gfx1032"
    containerEdits:
      env:
        - "DRI_PRIME=pci-0000_09_00_0"
        - "GPUSLOT_CARD=/dev/dri/card2"
        - "GPUSLOT_PCI=0000:09:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD129"
        - "GPUSLOT_SLOT=slot0"
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
        - "VGL_DISPLAY=/dev/dri/card2"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "gfx1032"
          env:
            - "LC_ALL=C"
  - name: "amd"
    containerEdits:
      env:
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "amd"
          env:
            - "LC_ALL=C"
  - name: "gfx1030"
    containerEdits:
      env:
        - "DRI_PRIME=pci-0000_0c_00_0"
        - "GPUSLOT_CARD=/dev/dri/card1"
        - "GPUSLOT_PCI=0000:0c:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD128"
        - "GPUSLOT_SLOT=slot1"
        - "HIP_VISIBLE_DEVICES=0,1"
        - "ROCR_VISIBLE_DEVICES=0,1"
        - "VGL_DISPLAY=/dev/dri/card1"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "gfx1030"
          env:
            - "LC_ALL=C"
  - name: "any-2"
    containerEdits:
      env:
        - "CUDA_VISIBLE_DEVICES=0,1"
        - "DRI_PRIME=pci-0000_09_00_0"
        - "GPUSLOT_CARD=/dev/dri/card2,/dev/dri/card1"
        - "GPUSLOT_PCI=0000:09:00.0,0000:0c:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD129,/dev/dri/renderD128"
        - "GPUSLOT_SLOT=slot0,slot1"
        - "VGL_DISPLAY=/dev/dri/card2"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "any-2"
          env:
            - "LC_ALL=C"
  - name: "all"
    containerEdits:
      env:
        - "CUDA_VISIBLE_DEVICES=0,1"
        - "DRI_PRIME=pci-0000_09_00_0"
        - "GPUSLOT_CARD=/dev/dri/card2,/dev/dri/card1"
        - "GPUSLOT_PCI=0000:09:00.0,0000:0c:00.0"
        - "GPUSLOT_RENDER=/dev/dri/renderD129,/dev/dri/renderD128"
        - "GPUSLOT_SLOT=slot0,slot1"
        - "VGL_DISPLAY=/dev/dri/card2"
      hooks:
        - hookName: "prestart"
          path: "/usr/local/libexec/gpuslot/gpuslot-hook"
          args:
            - "gpuslot-hook"
            - "prestart"
            - "--gpu"
            - "all"
          env:
            - "LC_ALL=C"
