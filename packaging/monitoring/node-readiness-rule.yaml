# For kubernetes-sigs/node-readiness-controller: a taint while any of okenode's conditions is not True.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: okenode
spec:
  # Set this label in node.labels. A selected node without okenode has no conditions, and stays tainted.
  nodeSelector:
    matchLabels:
      okenode.io/gated: "true"
  conditions:
    - {type: GPUHealthy, requiredStatus: "True"}
    - {type: RDMAHealthy, requiredStatus: "True"}
    - {type: StorageHealthy, requiredStatus: "True"}
    - {type: RuntimeHealthy, requiredStatus: "True"}
  enforcementMode: continuous
  taint:
    key: readiness.k8s.io/okenode
    # Never NoExecute: a restart of the daemon makes the conditions Unknown, and would evict every pod.
    effect: NoSchedule
