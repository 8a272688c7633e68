# Values for kube-prometheus-stack: its node-exporter reads okenode's textfile. The nodes need no setting.
prometheus-node-exporter:
  # Helm replaces a list, so add any arguments of your own here.
  extraArgs:
    - --collector.textfile.directory=/host/root/run/okenode/metrics
    # In place of the chart's filter, which this list displaces: no series for the mounts of pods.
    - --collector.filesystem.mount-points-exclude=^/(dev|proc|sys|(run|var/lib)/containers/.+|var/lib/kubelet/.+)($|/)
  # This only creates the folder. Without it, a node that has no okenode would report a textfile error.
  extraHostVolumeMounts:
    - name: okenode
      hostPath: /run/okenode/metrics
      type: DirectoryOrCreate
      mountPath: /okenode
      readOnly: true
