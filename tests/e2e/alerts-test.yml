rule_files: [/usr/local/share/gpuslot/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gpuslot_slot_state{instance="a",slot="slot0",state="unhealthy"}', values: 1x70}
      - {series: 'gpuslot_slot_state{instance="a",slot="slot1",state="unhealthy"}', values: 0x70}
      - {series: 'gpuslot_slot_state{instance="a",slot="slot1",state="foreign"}', values: 1x70}
      - {series: 'gpuslot_slot_state{instance="a",slot="slot2",state="offline"}', values: 1x70}
      - {series: 'gpuslot_gpu_temperature_celsius{instance="a",slot="slot0",gpu="0000:09:00.0"}', values: 99x70}
      - {series: 'gpuslot_gpu_temperature_celsius{instance="a",slot="slot1",gpu="0000:0c:00.0"}', values: 80x70}
      - {series: 'gpuslot_queue_longest_wait_seconds{instance="a"}', values: 21000+60x70}
      - {series: 'gpuslot_slot_trespasses_total{instance="a",slot="slot0"}', values: 0x5 1x60}
    alert_rule_test:
      - eval_time: 11m
        alertname: GpuSlotTrespass
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, slot: slot0}
            exp_annotations: {summary: "A process with no lease has used slot0 on a beside its holder. See: gpuslot log --event trespass"}
      - {eval_time: 40m, alertname: GpuSlotTrespass}
      - {eval_time: 5m, alertname: GpuSlotFaulty}
      - {eval_time: 5m, alertname: GpuQueueStalled}
      - eval_time: 11m
        alertname: GpuSlotFaulty
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, slot: slot0, state: unhealthy}
            exp_annotations: {summary: "slot0 on a is unhealthy. See: gpuslot status"}
      - eval_time: 61m
        alertname: GpuSlotForeignUse
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, slot: slot1, state: foreign}
            exp_annotations: {summary: "A process with no lease has used slot1 on a for an hour. See: gpuslot status"}
      - eval_time: 11m
        alertname: GpuHot
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, slot: slot0, gpu: "0000:09:00.0"}
            exp_annotations: {summary: "0000:09:00.0 on a is at 99 C. Check its cooling"}
      - eval_time: 11m
        alertname: GpuQueueStalled
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "A job on a has waited over six hours for a GPU. See: gpuslot status"}
  # Only slot0 of a is held, idle and waited for.
  - interval: 1m
    input_series:
      - {series: 'gpuslot_gpu_busy_ratio{instance="a",slot="slot0",gpu="x"}', values: 0.03x70}
      - {series: 'gpuslot_gpu_busy_ratio{instance="a",slot="slot1",gpu="y"}', values: 0.9x70}
      - {series: 'gpuslot_gpu_busy_ratio{instance="a",slot="slot2",gpu="z"}', values: 0x70}
      - {series: 'gpuslot_gpu_busy_ratio{instance="b",slot="slot0",gpu="x"}', values: 0x70}
      - {series: 'gpuslot_slot_holders{instance="a",slot="slot0"}', values: 1x70}
      - {series: 'gpuslot_slot_holders{instance="a",slot="slot1"}', values: 1x70}
      - {series: 'gpuslot_slot_holders{instance="a",slot="slot2"}', values: 0x70}
      - {series: 'gpuslot_slot_holders{instance="b",slot="slot0"}', values: 1x70}
      - {series: 'gpuslot_queue_length{instance="a"}', values: 1x70}
      - {series: 'gpuslot_queue_length{instance="b"}', values: 0x70}
    alert_rule_test:
      - eval_time: 61m
        alertname: GpuHeldButIdle
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, slot: slot0}
            exp_annotations: {summary: "slot0 on a has been held and idle for an hour while jobs wait. See: gpuslot status"}
