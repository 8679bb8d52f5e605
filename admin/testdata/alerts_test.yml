# Run with `promtool test rules`. In each case one series must fire, and the others must not.
rule_files: [../alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'kafka_log_logmanager_logdirectoryoffline{logdirectory="/bad"}', values: '1x5'}
      - {series: 'kafka_log_logmanager_logdirectoryoffline{logdirectory="/good"}', values: '0x4 1'}
    alert_rule_test:
      - alertname: LogDirOffline
        eval_time: 5m
        exp_alerts:
          - exp_labels: {logdirectory: /bad, severity: critical}
            exp_annotations: {summary: "/bad is offline: restore, replace or retire it"}
  - interval: 1m
    input_series:
      - {series: 'logdirs_dir_state{logdirectory="/bad",state="full"}', values: '1x5'}
      - {series: 'logdirs_dir_state{logdirectory="/good",state="online"}', values: '1x5'}
    alert_rule_test:
      - alertname: LogDirFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {logdirectory: /bad, state: full, severity: critical}
            exp_annotations: {summary: "/bad is full"}
  - interval: 1m
    input_series:
      - {series: 'logdirs_dir_free_bytes{logdirectory="/bad"}', values: '250-1x60'}
      - {series: 'logdirs_dir_free_bytes{logdirectory="/good"}', values: '100x60'}
      - {series: 'logdirs_dir_size_bytes{logdirectory="/bad"}', values: '1000x60'}
      - {series: 'logdirs_dir_size_bytes{logdirectory="/good"}', values: '1000x60'}
    alert_rule_test:
      - alertname: LogDirFillingUp
        eval_time: 60m
        exp_alerts:
          - exp_labels: {logdirectory: /bad, severity: warning}
            exp_annotations: {summary: "/bad will be full within four hours"}
  - interval: 1m
    input_series:
      - {series: 'logdirs_dir_hand_overs_total{logdirectory="/bad"}', values: '0+1x30'}
      - {series: 'logdirs_dir_hand_overs_total{logdirectory="/good"}', values: '0x10 1x20'}
    alert_rule_test:
      - alertname: LogDirOftenSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {logdirectory: /bad, severity: warning}
            exp_annotations: {summary: "/bad keeps being slow: drain it"}
  - interval: 1m
    input_series:
      - {series: 'logdirs_node_up{instance="bad"}', values: '1 0'}
      - {series: 'logdirs_node_up{instance="good"}', values: '1 1'}
    alert_rule_test:
      - alertname: NodeStopped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "The node has stopped, and its process has not"}
  - interval: 1m
    input_series:
      - {series: 'logdirs_node_controller_silence_seconds{instance="bad"}', values: '1 61'}
      - {series: 'logdirs_node_controller_silence_seconds{instance="good"}', values: '1 2'}
      - {series: 'logdirs_node_up{instance="bad"}', values: '1 1'}
      - {series: 'logdirs_node_up{instance="good"}', values: '1 1'}
    alert_rule_test:
      - alertname: ControllerSilent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "The controller does not answer this node, so a failed disk would stop it"}
  - interval: 1m
    input_series:
      - {series: 'kafka_server_replicamanager_underminisrpartitioncount{instance="bad"}', values: '2x5'}
      - {series: 'kafka_server_replicamanager_underminisrpartitioncount{instance="good"}', values: '0x4 2'}
    alert_rule_test:
      - alertname: PartitionsBelowMinISR
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "2 partitions refuse writes for want of in-sync replicas"}
  - interval: 1m
    input_series:
      - {series: 'kafka_controller_kafkacontroller_offlinepartitionscount{instance="bad"}', values: '3x5'}
      - {series: 'kafka_controller_kafkacontroller_offlinepartitionscount{instance="good"}', values: '3x5'}
      - {series: 'kafka_controller_kafkacontroller_activecontrollercount{instance="bad"}', values: '1x5'}
      - {series: 'kafka_controller_kafkacontroller_activecontrollercount{instance="good"}', values: '0x5'}
    alert_rule_test:
      - alertname: PartitionsWithoutLeader
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "3 partitions have no leader: see logdirs status"}
  - interval: 1m
    input_series:
      - {series: 'kafka_controller_kafkacontroller_activecontrollercount{job="bad"}', values: '0x5'}
      - {series: 'kafka_controller_kafkacontroller_activecontrollercount{job="good",instance="a"}', values: '0x5'}
      - {series: 'kafka_controller_kafkacontroller_activecontrollercount{job="good",instance="b"}', values: '1x5'}
    alert_rule_test:
      - alertname: NoActiveController
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations: {summary: "No member of the quorum is active"}
  - interval: 1m
    input_series:
      - {series: 'logdirs_controller_halted{instance="bad"}', values: '0 1'}
      - {series: 'logdirs_controller_halted{instance="good"}', values: '0 0'}
    alert_rule_test:
      - alertname: ControllerHalted
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "The controller lacks part of its history, and elects nobody"}
