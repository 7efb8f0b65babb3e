apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolfit-move-back
rules:
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [""], resources: [replicationcontrollers], verbs: [get] }
  - { apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolfit-move-back
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolfit-move-back }
subjects:
  - { kind: ServiceAccount, name: poolfit-controller, namespace: poolfit-system }
---
# The controller must see what the webhook sees, to know where a pod belongs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolfit-move-back-view
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolfit }
subjects:
  - { kind: ServiceAccount, name: poolfit-controller, namespace: poolfit-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolfit-move-back
  namespace: poolfit-system
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, delete] } # limits.yaml narrows this to placeholders.
  - { apiGroups: [apps], resources: [deployments], resourceNames: [poolfit], verbs: [get] } # For its image.
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [poolfit-move-back], verbs: [get, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolfit-move-back
  namespace: poolfit-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolfit-move-back }
subjects:
  - { kind: ServiceAccount, name: poolfit-controller, namespace: poolfit-system }
