# Replicas of Octavo behind HAProxy, watched by Prometheus and Grafana. See docs/deployment.md.
name: octavo

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # It rotates its files.

services:
  octavo:
    <<: *confined
    build: ..
    # The server is for x86-64 alone. An Arm machine emulates that, slowly.
    platform: linux/amd64
    restart: unless-stopped
    deploy:
      replicas: ${OCTAVO_REPLICAS:-3}
      resources:
        limits:
          cpus: "${OCTAVO_CPUS:-1}"
          memory: ${OCTAVO_MEMORY:-2g}
    environment:
      # Empty counts as unset, which serves the embedded model.
      OCTAVO_MODEL_REPOSITORY: ${OCTAVO_MODELS:+/models}
      OCTAVO_QUANTIZE: ${OCTAVO_QUANTIZE:-}
      OCTAVO_POOLING: ${OCTAVO_POOLING:-}
      # HAProxy stops sending calls within a second of SIGTERM.
      OCTAVO_DRAIN_DELAY: 3s
    volumes:
      - type: bind
        # A mount cannot be optional, so without OCTAVO_MODELS it is a folder that nothing reads.
        source: ${OCTAVO_MODELS:-../server/embedded}
        target: /models
        read_only: true
        bind:
          create_host_path: false
    stop_grace_period: 30s

  haproxy:
    <<: *confined
    image: haproxy:3.0.11-alpine
    restart: unless-stopped
    depends_on: [octavo]
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:8001:8001
      - 127.0.0.1:8404:8404
    volumes:
      - ./haproxy:/usr/local/etc/haproxy:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8000/v2/health/ready"]
      interval: 5s
      start_period: 5m

  prometheus:
    <<: *confined
    image: prom/prometheus:v2.42.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:11.6.1
    restart: unless-stopped
    environment:
      # Anyone who reaches the port may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/octavo.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/providers:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    tmpfs: [/tmp]

  # No depends_on: `run` would recreate replicas that were started with other variables.
  load:
    <<: *confined
    build: load
    profiles: [load]
    entrypoint: [ghz, "haproxy:8001"]
    command: [--config, deploy/load/digits/closed.toml]
    working_dir: /octavo
    volumes:
      - ..:/octavo:ro

volumes:
  prometheus:
  grafana:
