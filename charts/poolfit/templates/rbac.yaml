apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "poolfit.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "poolfit.clusterMetadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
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
{{ include "poolfit.binding" (list . "ClusterRole" "" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "poolfit.metadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [poolfit-replicas]
    verbs: [create, list, watch, patch]
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [poolfit-move-back], verbs: [get, list, watch] }
---
{{ include "poolfit.binding" (list . "Role" "" "") }}
