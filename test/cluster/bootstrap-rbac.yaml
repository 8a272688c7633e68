# A bootstrap token may ask for a node certificate, and a node may renew its own.
apiVersion: v1
kind: List
items:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: request-node-certificates}
    subjects: [{kind: Group, name: "system:bootstrappers"}]
    roleRef: {kind: ClusterRole, name: "system:node-bootstrapper"}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: approve-node-certificates}
    subjects: [{kind: Group, name: "system:bootstrappers"}]
    roleRef: {kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:nodeclient"}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: approve-node-renewals}
    subjects: [{kind: Group, name: "system:nodes"}]
    roleRef: {kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"}
