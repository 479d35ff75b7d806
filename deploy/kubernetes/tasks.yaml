# What a server needs, beside reader.yaml, to run tasks as Pods. Whoever may submit a workflow can
# run any image in this namespace, so keep nothing else in it.
apiVersion: v1
kind: Namespace
metadata:
  name: ballast-tasks
  labels:
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ballast-tasks, namespace: ballast-tasks}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ballast-tasks, namespace: ballast-tasks}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ballast-tasks}
subjects:
  - {kind: ServiceAccount, name: ballast, namespace: ballast}
