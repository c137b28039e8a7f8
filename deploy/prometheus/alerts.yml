# A series has the label `model` or the label `operator`, so a summary names both.
groups:
  - name: octavo
    rules:
      - alert: OctavoErrorRate
        # Leaves out the codes that a caller brings on itself.
        expr: |
          sum by (model, operator) (rate(octavo_requests_total{
            code!~"OK|CANCELLED|INVALID_ARGUMENT|NOT_FOUND|PERMISSION_DENIED|UNIMPLEMENTED"
          }[2m]))
          / sum by (model, operator) (rate(octavo_requests_total[2m])) > 0.01
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.model }}{{ $labels.operator }} fail"

      - alert: OctavoShedsCalls
        expr: rate(octavo_calls_shed_total[2m]) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is overloaded, and refuses calls unparsed"

      - alert: OctavoSlowRequests
        # Exact only if the threshold is the edge of a bucket.
        expr: |
          histogram_quantile(0.99,
            sum by (model, operator, le) (rate(octavo_request_duration_seconds_bucket[2m]))
          ) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The p99 of {{ $labels.model }}{{ $labels.operator }} is {{ $value | humanizeDuration }}"

      - alert: OctavoQueueSaturated
        # A full queue refuses calls, which OctavoErrorRate reports. This comes before that.
        expr: |
          sum by (instance) (rate(octavo_queue_duration_seconds_sum[2m]))
          / sum by (instance) (rate(octavo_queue_duration_seconds_count[2m])) > 0.1
          and on (instance) min_over_time(octavo_queue_depth[1m]) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The queue of {{ $labels.instance }} never empties, and calls wait {{ $value | humanizeDuration }}"

      - alert: OctavoModelLoadFailed
        expr: sum by (model, version) (octavo_model_load_failed) > 0
        # A file that is still being copied fails too.
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Version {{ $labels.version }} of {{ $labels.model }} did not load on {{ $value }} of the replicas"

      - alert: OctavoUnavailable
        expr: absent(haproxy_backend_active_servers{proxy="grpc"} > 0)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: No replica is ready, or HAProxy is down
