{{- if (.Values.moveBack).enabled }}
{{- if not .Values.controller.enabled }}{{ fail "moveBack.enabled needs controller.enabled" }}{{ end }}
{{- $name := include "poolfit.name" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-move-back") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, DELETE] }
  matchConditions:
    - name: by-the-controller-at-home
      expression: >-
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:{{ $name }}-controller$') &&
        request.userInfo.username.split(':')[2] == request.namespace
  variables:
    - { name: pod, expression: "request.operation == 'DELETE' ? oldObject : object" }
    - { name: spec, expression: variables.pod.spec }
  validations:
    - message: poolfit's controller may create and delete only placeholders in its namespace
      expression: "'poolfit.dev/placeholder' in variables.pod.metadata.?labels.orValue({})"
    - message: a placeholder only sleeps, without volumes, a token or the host's namespaces
      expression: >-
        request.operation == 'DELETE' || (
        !has(variables.spec.volumes) && !has(variables.spec.initContainers) && !has(variables.spec.nodeName) &&
        !has(variables.spec.hostNetwork) && !has(variables.spec.hostPID) && !has(variables.spec.hostIPC) &&
        variables.spec.priority < 0 && variables.spec.securityContext.runAsNonRoot &&
        variables.spec.containers.all(c, c.command[0] == 'sleep' && !has(c.envFrom) &&
        c.?env.orValue([]).all(e, !has(e.valueFrom)) && !c.securityContext.allowPrivilegeEscalation))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-move-back") | nindent 2 }}
spec:
  policyName: {{ $name }}-move-back
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-move-back") | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [pods, pods/eviction], verbs: [create] }
  - { apiGroups: [""], resources: [limitranges], verbs: [list, watch] }
  - { apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list] }
  - { apiGroups: [""], resources: [replicationcontrollers], verbs: [get] }
  - { apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-move-back") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-move-back }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}-controller, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "poolfit.metadata" (list . "-move-back") | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [pods], verbs: [delete] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [poolfit-move-back], verbs: [create, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "poolfit.metadata" (list . "-move-back") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-move-back }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}-controller, namespace: {{ .Release.Namespace | quote }} }
{{- end }}
