# Values for kube-prometheus-stack: Prometheus scrapes okenode's own port. Use these or values-textfile.yaml.
# Each node needs `metrics: {listen: ":9848"}` in its config, and a network rule that lets Prometheus in.
prometheus:
  prometheusSpec:
    additionalScrapeConfigs:
      - job_name: okenode
        kubernetes_sd_configs:
          - role: node
        relabel_configs:
          - source_labels: [__meta_kubernetes_node_annotationpresent_okenode_io_version]
            regex: "true"
            action: keep
          - source_labels: [__address__]
            regex: (.+):\d+
            replacement: ${1}:9848
            target_label: __address__
