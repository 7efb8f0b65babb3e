apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolfit-rescue
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, delete] } # Only dry runs, and see limits.yaml.
  - { apiGroups: [""], resources: [resourcequotas], verbs: [list] }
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolfit-detours-read
  namespace: poolfit-system
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [poolfit-detours], verbs: [list, watch] }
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolfit-detours-write
  namespace: poolfit-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolfit-detours-write }
subjects:
  - { kind: ServiceAccount, name: poolfit-controller, namespace: poolfit-system }
