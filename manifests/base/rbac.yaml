apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolfit
  namespace: poolfit-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolfit
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods] # Used only if the policy has a split, and then only for the pods of a split.
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolfit
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolfit }
subjects:
  - { kind: ServiceAccount, name: poolfit, namespace: poolfit-system }
---
# Each replica says in one Lease what it runs, and reads in another which pods are being moved.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolfit
  namespace: poolfit-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [poolfit-replicas]
    verbs: [create, list, watch, patch]
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [poolfit-move-back], verbs: [get, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolfit
  namespace: poolfit-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolfit }
subjects:
  - { kind: ServiceAccount, name: poolfit, namespace: poolfit-system }
