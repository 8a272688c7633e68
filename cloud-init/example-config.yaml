# The cluster part is a whole config. docs/reference/config.md and `man okenode-config` list the other keys.
apiVersion: okenode.io/v1
cluster:
  endpoint: 10.0.0.10
  ca: ~/.kube/config # or the certificate itself, as PEM or base64
  kubernetesVersion: 1.34.2
node:
  labels:
    example.com/pool: gpu
