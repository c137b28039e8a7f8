apiVersion: apps/v1
kind: Deployment
metadata:
  name: octavo
spec:
  # There is no replica count, which would undo the autoscaler's at each apply.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
    spec:
      automountServiceAccountToken: false
      # A Service named octavo-grpc would otherwise set OCTAVO_GRPC_PORT, to a URL.
      enableServiceLinks: false
      # The drain delay, and then time to answer what is queued.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: octavo
      containers:
        - name: octavo
          image: octavo:0.1.0
          args: [serve]
          # Variables and not flags, since an overlay can change one of them by its name.
          env:
            # A pod that cannot load a model stops the rollout.
            - { name: OCTAVO_STRICT, value: "true" }
            - { name: OCTAVO_LOG_FORMAT, value: json }
            # Calls still arrive while the cluster removes a stopping pod from the Services.
            - { name: OCTAVO_DRAIN_DELAY, value: 10s }
            # Connected gRPC clients find new pods only when they reconnect.
            - { name: OCTAVO_MAX_CONNECTION_AGE, value: 60s }
          ports:
            - { name: http, containerPort: 8000 }
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          # The server is not serving until its models load. This holds back the other two probes.
          startupProbe:
            grpc: { port: 8001 }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            grpc: { port: 8001 }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: { port: 8001 }
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 5
          # The server starts one worker for each whole CPU of the limit, and keeps within the memory.
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
