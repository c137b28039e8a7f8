# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: Failures of the server count, and those of callers do not
    interval: 30s
    input_series:
      - {series: 'octavo_requests_total{model="full",code="OK",instance="a"}', values: 0+45x20}
      - {series: 'octavo_requests_total{model="full",code="OK",instance="b"}', values: 0+50x20}
      - {series: 'octavo_requests_total{model="full",code="RESOURCE_EXHAUSTED",instance="a"}', values: 0+5x20}
      - {series: 'octavo_requests_total{operator="Program",code="DEADLINE_EXCEEDED"}', values: 0+5x20}
      - {series: 'octavo_requests_total{model="misused",code="INVALID_ARGUMENT"}', values: 0+50x20}
      - {series: 'octavo_requests_total{code="NOT_FOUND"}', values: 0+50x20}
      - {series: 'octavo_requests_total{model="sound",code="OK"}', values: 0+1000x20}
      - {series: 'octavo_requests_total{model="sound",code="UNAVAILABLE"}', values: 0+5x20}
      - {series: 'octavo_requests_total{model="one-burst",code="OK"}', values: 0+100x20}
      - {series: 'octavo_requests_total{model="one-burst",code="UNAVAILABLE"}', values: 0x12 500x7}
    alert_rule_test:
      - {alertname: OctavoErrorRate, eval_time: 2m}
      - alertname: OctavoErrorRate
        eval_time: 8m
        exp_alerts:
          - exp_labels: {model: full, severity: critical}
            exp_annotations: {summary: 5% of calls to full fail}
          - exp_labels: {operator: Program, severity: critical}
            exp_annotations: {summary: 100% of calls to Program fail}

  - name: Two slow calls in a hundred raise the p99, and one in two hundred does not
    interval: 30s
    input_series:
      - {series: 'octavo_request_duration_seconds_bucket{model="slow",le="0.5"}', values: 0+98x20}
      - {series: 'octavo_request_duration_seconds_bucket{model="slow",le="1"}', values: 0+98x20}
      - {series: 'octavo_request_duration_seconds_bucket{model="slow",le="2.5"}', values: 0+100x20}
      - {series: 'octavo_request_duration_seconds_bucket{model="slow",le="+Inf"}', values: 0+100x20}
      - {series: 'octavo_request_duration_seconds_bucket{model="fast",le="0.5"}', values: 0+199x20}
      - {series: 'octavo_request_duration_seconds_bucket{model="fast",le="+Inf"}', values: 0+200x20}
      - {series: 'octavo_request_duration_seconds_bucket{model="idle",le="0.5"}', values: 0x20}
      - {series: 'octavo_request_duration_seconds_bucket{model="idle",le="+Inf"}', values: 7x20}
    alert_rule_test:
      - {alertname: OctavoSlowRequests, eval_time: 4m}
      - alertname: OctavoSlowRequests
        eval_time: 8m
        exp_alerts:
          - exp_labels: {model: slow, severity: warning}
            exp_annotations: {summary: The p99 of slow is 1.75s}

  - name: A queue is saturated if waits are long and it never empties
    interval: 30s
    input_series:
      - {series: 'octavo_queue_duration_seconds_count{instance="saturated",model="m"}', values: 0+100x20}
      - {series: 'octavo_queue_duration_seconds_sum{instance="saturated",model="m"}', values: 0+25x20}
      - {series: 'octavo_queue_depth{instance="saturated",job="octavo"}', values: 40x20}
      - {series: 'octavo_queue_duration_seconds_count{instance="batching",model="m"}', values: 0+100x20}
      - {series: 'octavo_queue_duration_seconds_sum{instance="batching",model="m"}', values: 0+1x20}
      - {series: 'octavo_queue_depth{instance="batching",job="octavo"}', values: 8x20}
      - {series: 'octavo_queue_duration_seconds_count{instance="bursty",model="m"}', values: 0+100x20}
      - {series: 'octavo_queue_duration_seconds_sum{instance="bursty",model="m"}', values: 0+25x20}
      - {series: 'octavo_queue_depth{instance="bursty",job="octavo"}', values: 9 0 9 0 9 0 9 0 9 0 9}
    alert_rule_test:
      - {alertname: OctavoQueueSaturated, eval_time: 1m}
      - alertname: OctavoQueueSaturated
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: saturated, severity: warning}
            exp_annotations: {summary: "The queue of saturated never empties, and calls wait 250ms"}

  - name: A failed load fires until it is fixed, and a slow copy does not
    interval: 30s
    input_series:
      - {series: 'octavo_model_load_failed{model="corrupt",version="2",instance="a"}', values: 1x8 0x4}
      - {series: 'octavo_model_load_failed{model="corrupt",version="2",instance="b"}', values: 1x8 0x4}
      - {series: 'octavo_model_load_failed{model="corrupt",version="1",instance="a"}', values: 0x13}
      - {series: 'octavo_model_load_failed{model="copied",version="1",instance="a"}', values: 0x4 1 1 0x6}
    alert_rule_test:
      - alertname: OctavoModelLoadFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {model: corrupt, version: "2", severity: warning}
            exp_annotations: {summary: Version 2 of corrupt did not load on 2 of the replicas}
      - {alertname: OctavoModelLoadFailed, eval_time: 5m}

  - name: The service is unavailable with no replica, and with no balancer
    interval: 30s
    input_series:
      - {series: 'haproxy_backend_active_servers{proxy="grpc"}', values: 1x5 0x5 3x3 stale}
    alert_rule_test:
      - {alertname: OctavoUnavailable, eval_time: 2m}
      - alertname: OctavoUnavailable
        eval_time: 5m
        exp_alerts: &unavailable
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica is ready, or HAProxy is down"}
      - {alertname: OctavoUnavailable, eval_time: 7m}
      - {alertname: OctavoUnavailable, eval_time: 10m, exp_alerts: *unavailable}

  - name: Shedding counts while it lasts
    interval: 30s
    input_series:
      - {series: 'octavo_calls_shed_total{instance="a"}', values: 0+50x20}
      - {series: 'octavo_calls_shed_total{instance="b"}', values: 0 500x19}
    alert_rule_test:
      - alertname: OctavoShedsCalls
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a is overloaded, and refuses calls unparsed"}
