# Lets a KServe InferenceService choose `runtime: octavo`. It is no part of the Kustomize base.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: octavo
spec:
  annotations:
    prometheus.kserve.io/port: "8002"
    prometheus.kserve.io/path: /metrics
  protocolVersions: [v2, grpc-v2]
  supportedModelFormats:
    # Not selected automatically, since other runtimes take ONNX models that Octavo refuses.
    - { name: onnx, version: "1", autoSelect: false }
  containers:
    - name: kserve-container
      image: octavo:0.1.0
      args: [serve]
      env:
        - { name: OCTAVO_MODEL_REPOSITORY, value: /mnt/models }
        # KServe fills in the InferenceService's name, which its clients call.
        - { name: OCTAVO_MODEL_NAME, value: "{{.Name}}" }
        - { name: OCTAVO_HTTP_PORT, value: "8080" }
        - { name: OCTAVO_GRPC_PORT, value: "9000" }
        - { name: OCTAVO_STRICT, value: "true" }
        - { name: OCTAVO_LOG_FORMAT, value: json }
        - { name: OCTAVO_DRAIN_DELAY, value: 10s }
      # A command, so that it holds whichever of the two ports the InferenceService exposes.
      readinessProbe:
        exec:
          command: [octavo, health]
        periodSeconds: 5
        timeoutSeconds: 3
      resources:
        requests: { cpu: "2", memory: 4Gi }
        limits: { cpu: "2", memory: 4Gi }
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        seccompProfile:
          type: RuntimeDefault
        capabilities:
          drop: [ALL]
