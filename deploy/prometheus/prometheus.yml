global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: octavo
    dns_sd_configs: [{names: [octavo], type: A, port: 8002, refresh_interval: 5s}]

  # It sees the failures that no replica does.
  - job_name: haproxy
    params:
      no-maint: [""]  # Leaves out the slots that hold no replica.
    static_configs: [{targets: ["haproxy:8404"]}]
