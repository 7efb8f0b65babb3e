{{- if .Values.controller.enabled }}
{{- $name := include "poolfit.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "poolfit.metadata" (list . "-controller") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-controller") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [list, watch]
---
{{ include "poolfit.binding" (list . "ClusterRole" "-controller" "-controller") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "poolfit.metadata" (list . "-controller") | nindent 2 }}
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [poolfit-controller], verbs: [patch] }
---
{{ include "poolfit.binding" (list . "Role" "-controller" "-controller") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-controller") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE] }
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:{{ $name }}-controller$')
  variables:
    - { name: spec, expression: dyn(object.spec) }
    - { name: oldSpec, expression: dyn(oldObject.spec) }
    - { name: meta, expression: dyn(object.metadata) }
    - { name: oldMeta, expression: dyn(oldObject.metadata) }
    - { name: notes, expression: "object.metadata.?annotations.orValue({})" }
    - { name: oldNotes, expression: "oldObject.metadata.?annotations.orValue({})" }
  validations:
    - message: poolfit's controller may change nothing in a pod's spec but its tolerations
      expression: >-
        variables.oldSpec.all(k, k in variables.spec) &&
        variables.spec.all(k, k == 'tolerations' || (k in variables.oldSpec && variables.spec[k] == variables.oldSpec[k]))
    - message: poolfit's controller may only add tolerations
      expression: oldObject.spec.?tolerations.orValue([]).all(t, t in object.spec.?tolerations.orValue([]))
    - message: poolfit's controller may change nothing in a pod's metadata but its annotations
      expression: >-
        variables.oldMeta.all(k, k in ['annotations', 'managedFields'] || k in variables.meta) &&
        variables.meta.all(k, k in ['annotations', 'managedFields', 'generation'] ||
        (k in variables.oldMeta && variables.meta[k] == variables.oldMeta[k]))
    - message: poolfit's controller may write only annotations of poolfit.dev, and remove none
      expression: >-
        variables.oldNotes.all(k, k in variables.notes) &&
        variables.notes.all(k, k.startsWith('poolfit.dev/') ||
        (k in variables.oldNotes && variables.notes[k] == variables.oldNotes[k]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-controller") | nindent 2 }}
spec:
  policyName: {{ $name }}-controller
  validationActions: [Deny]
{{- end }}
