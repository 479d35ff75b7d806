# What apply, and a server that acts, need beside reader.yaml.
# Whoever may register a webhook can change any new pod, so guard these credentials as an admin's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ballast-steerer}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [create] # Kubernetes cannot limit this verb by name
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [ballast]
    verbs: [get, update, delete]
  # To notice that a target has gone.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ballast-steerer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ballast-steerer}
subjects:
  - {kind: ServiceAccount, name: ballast, namespace: ballast}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ballast-mover}
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To nominate a replacement for its target, and to lift its scheduling gate.
  - apiGroups: [""]
    resources: [pods, pods/status]
    verbs: [patch]
  # To see what would replace a pod, and by a dry run that it would be let in.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
---
# To allow moves in some namespaces only, put a RoleBinding in each in place of this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ballast-mover}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ballast-mover}
subjects:
  - {kind: ServiceAccount, name: ballast, namespace: ballast}
