# Alert rules for the output of `gpuslot metrics`. Add this file to rule_files in prometheus.yml.
groups:
  - name: gpuslot
    rules:
      - alert: GpuSlotFaulty
        expr: gpuslot_slot_state{state=~"unhealthy|missing"} == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.slot }} on {{ $labels.instance }} is {{ $labels.state }}. See: gpuslot status"
      - alert: GpuSlotForeignUse
        expr: gpuslot_slot_state{state="foreign"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A process with no lease has used {{ $labels.slot }} on {{ $labels.instance }} for an hour. See: gpuslot status"
      - alert: GpuSlotTrespass
        expr: gpuslot_slot_trespassers > 0 or increase(gpuslot_slot_trespasses_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A process with no lease has used {{ $labels.slot }} on {{ $labels.instance }} beside its holder. See: gpuslot log --event trespass"
      - alert: GpuHeldButIdle
        expr: max without (gpu) (gpuslot_gpu_busy_ratio) < 0.05 and gpuslot_slot_holders > 0 and ignoring (slot) gpuslot_queue_length > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.slot }} on {{ $labels.instance }} has been held and idle for an hour while jobs wait. See: gpuslot status"
      - alert: GpuQueueStalled
        expr: gpuslot_queue_longest_wait_seconds > 6 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A job on {{ $labels.instance }} has waited over six hours for a GPU. See: gpuslot status"
      - alert: GpuHot
        expr: gpuslot_gpu_temperature_celsius > 95
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} is at {{ $value }} C. Check its cooling"
