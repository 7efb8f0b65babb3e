apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolfit-rescue
rules:
  - { apiGroups: [""], resources: [pods], verbs: [delete] } # limits.yaml narrows this.
  - { apiGroups: [""], resources: [replicationcontrollers], verbs: [get] }
  - { apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get] }
  - { apiGroups: [batch], resources: [jobs], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolfit-rescue
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolfit-rescue }
subjects:
  - { kind: ServiceAccount, name: poolfit-controller, namespace: poolfit-system }
---
# The controller must see what the webhook sees, to know what a new pod would get.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolfit-rescue-view
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolfit }
subjects:
  - { kind: ServiceAccount, name: poolfit-controller, namespace: poolfit-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolfit-detours-read
  namespace: poolfit-system
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [poolfit-detours], verbs: [list, watch] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [poolfit-rescue], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolfit-detours-read
  namespace: poolfit-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolfit-detours-read }
subjects:
  - { kind: ServiceAccount, name: poolfit, namespace: poolfit-system }
  - { kind: ServiceAccount, name: poolfit-controller, namespace: poolfit-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolfit-detours-write
  namespace: poolfit-system
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [poolfit-detours], verbs: [create, get, patch] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [poolfit-rescue], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolfit-detours-write
  namespace: poolfit-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolfit-detours-write }
subjects:
  - { kind: ServiceAccount, name: poolfit-controller, namespace: poolfit-system }
