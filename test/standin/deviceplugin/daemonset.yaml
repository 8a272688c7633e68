apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: kube-system, name: nvidia-device-plugin}
spec:
  selector:
    matchLabels: {name: nvidia-device-plugin-ds}
  template:
    metadata:
      labels: {name: nvidia-device-plugin-ds}
    spec:
      nodeSelector: {NODE_SELECTOR}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      priorityClassName: system-node-critical
      # It needs neither a network nor a token, and each is slow to set up in the guest.
      hostNetwork: true
      automountServiceAccountToken: false
      containers:
        - name: stand-in
          image: localhost/lab:1
          imagePullPolicy: Never
          command: [/device-plugin]
          volumeMounts:
            - {name: program, mountPath: /device-plugin, readOnly: true}
            - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
            - {name: specs, mountPath: /var/run/cdi, readOnly: true}
            - {name: control, mountPath: /dev/nvidiactl}
      volumes:
        - {name: program, hostPath: {path: /opt/lab/device-plugin, type: File}}
        - {name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins}}
        - {name: specs, hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}}
        - {name: control, hostPath: {path: /dev/nvidiactl, type: CharDevice}}
