# One address, which gives each connection to one pod.
apiVersion: v1
kind: Service
metadata:
  name: octavo
spec:
  ports:
    - { name: http, port: 8000, targetPort: http, appProtocol: http }
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c }
---
# The address of every ready pod, for clients that spread single calls, as the SDKs do.
apiVersion: v1
kind: Service
metadata:
  name: octavo-pods
spec:
  clusterIP: None
  ports:
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c }
