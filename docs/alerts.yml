# Alert rules for Prometheus. List this file under "rule_files", and adjust the times to your needs.
groups:
  - name: courier
    rules:
      - alert: CourierDown
        expr: up{job="courier"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The hub at {{ $labels.instance }} can't be scraped."

      - alert: CourierLaneBlocked
        expr: courier_lane_blocked == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }}/{{ $labels.agent }} has been failing for 5 minutes. Run: courier status"

      - alert: CourierLagging
        expr: courier_lag_seconds > 300 unless on (job, instance, pipeline, agent) courier_paused == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.entity }} in {{ $labels.pipeline }}/{{ $labels.agent }} is {{ $value | humanizeDuration }} behind."

      - alert: CourierLeftPaused
        expr: courier_lag_seconds > 3600 and on (job, instance, pipeline, agent) courier_paused == 1
        labels: { severity: warning }
        annotations:
          summary: "Changes have waited for over an hour. Run: courier resume {{ $labels.pipeline }}/{{ $labels.agent }}"

      - alert: CourierEntityDiverged
        expr: courier_entity_state{state="diverged"} == 1
        labels: { severity: critical }
        annotations:
          summary: "The target of {{ $labels.entity }} in {{ $labels.pipeline }}/{{ $labels.agent }} differs from its source. Run: courier status"

      - alert: CourierRowsParked
        expr: sum by (job, pipeline, agent) (courier_parked_rows) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Rows are parked. Run: courier parked list {{ $labels.pipeline }}/{{ $labels.agent }}"

      - alert: CourierTablesNotFollowed
        expr: courier_unfollowed_tables > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A pattern of {{ $labels.pipeline }}/{{ $labels.agent }} matches tables that are not delivered. Run: courier status"

      - alert: CourierRefusingRows
        expr: sum by (job, pipeline, agent) (rate(http_source_requests_total{status="503"}[5m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} responds with 503. Run: courier status"
