{{- if (.Values.rescue).enabled }}
{{- if not .Values.controller.enabled }}{{ fail "rescue.enabled needs controller.enabled" }}{{ end }}
{{- $name := include "poolfit.name" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-rescue") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE] }
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:{{ $name }}-controller$')
  validations:
    - message: poolfit's controller may delete only pods that have an owner and no node
      expression: >-
        (oldObject.spec.?nodeName.orValue('') == '' && has(oldObject.metadata.ownerReferences)) ||
        (request.userInfo.username.split(':')[2] == request.namespace &&
        'poolfit.dev/placeholder' in oldObject.metadata.?labels.orValue({}))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-rescue") | nindent 2 }}
spec:
  policyName: {{ $name }}-rescue
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-rescue") | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, delete] }
  - { apiGroups: [""], resources: [resourcequotas], verbs: [list] }
  - { apiGroups: [""], resources: [replicationcontrollers], verbs: [get] }
  - { apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get] }
  - { apiGroups: [batch], resources: [jobs], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-rescue") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-rescue }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}-controller, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "poolfit.metadata" (list . "-detours-read") | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [poolfit-detours], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "poolfit.metadata" (list . "-detours-read") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-detours-read }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
  - { kind: ServiceAccount, name: {{ $name }}-controller, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "poolfit.metadata" (list . "-detours-write") | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [poolfit-detours], verbs: [create, get, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "poolfit.metadata" (list . "-detours-write") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-detours-write }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}-controller, namespace: {{ .Release.Namespace | quote }} }
{{- end }}
