# The programs with which ./run test-deploy checks this folder.
name: octavo-deploy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - docker-compose=5
  - kustomize=5
  - kubernetes-server=1.34
  - kubernetes-client=1.34
  - etcd=3.4
