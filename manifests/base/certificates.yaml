# All that --manage-certs needs. The components in certs/ remove it.

# Shipped empty, because RBAC cannot limit `create` to one name.
apiVersion: v1
kind: Secret
metadata:
  name: poolfit-tls
  namespace: poolfit-system
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolfit-certificates
  namespace: poolfit-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [poolfit-tls]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolfit-certificates
  namespace: poolfit-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolfit-certificates }
subjects:
  - { kind: ServiceAccount, name: poolfit, namespace: poolfit-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolfit-certificates
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [poolfit]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolfit-certificates
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolfit-certificates }
subjects:
  - { kind: ServiceAccount, name: poolfit, namespace: poolfit-system }
