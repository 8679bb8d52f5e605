# Alerts for nodes, quorum members and `logdirs watch`. Name this file under rule_files.
# They take the members of one quorum to share a job.
groups:
  - name: logdirs
    rules:
      - alert: LogDirOffline
        expr: kafka_log_logmanager_logdirectoryoffline == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.logdirectory }} is offline: restore, replace or retire it"
      - alert: LogDirFull
        expr: logdirs_dir_state{state="full"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.logdirectory }} is full"
      - alert: LogDirFillingUp
        expr: predict_linear(logdirs_dir_free_bytes[1h], 4 * 3600) < 0 and logdirs_dir_free_bytes / logdirs_dir_size_bytes < 0.3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.logdirectory }} will be full within four hours"
      - alert: LogDirOftenSlow
        expr: increase(logdirs_dir_hand_overs_total[1h]) > 3 or min_over_time(logdirs_dir_slow[10m]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.logdirectory }} keeps being slow: drain it"
      - alert: NodeStopped
        expr: logdirs_node_up == 0
        labels: {severity: critical}
        annotations:
          summary: "The node has stopped, and its process has not"
      - alert: ControllerSilent
        expr: logdirs_node_controller_silence_seconds > 30 and logdirs_node_up == 1
        labels: {severity: critical}
        annotations:
          summary: "The controller does not answer this node, so a failed disk would stop it"
      - alert: PartitionsBelowMinISR
        expr: kafka_server_replicamanager_underminisrpartitioncount > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions refuse writes for want of in-sync replicas"
      - alert: PartitionsWithoutLeader
        expr: kafka_controller_kafkacontroller_offlinepartitionscount > 0 and kafka_controller_kafkacontroller_activecontrollercount == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader: see logdirs status"
      - alert: NoActiveController
        expr: sum by (job) (kafka_controller_kafkacontroller_activecontrollercount) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No member of the quorum is active"
      - alert: ControllerHalted
        expr: logdirs_controller_halted == 1
        labels: {severity: critical}
        annotations:
          summary: "The controller lacks part of its history, and elects nobody"
