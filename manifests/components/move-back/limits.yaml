# The right to create pods in poolfit's namespace would lead to its Secret and its accounts. This allows placeholders only.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: poolfit-move-back
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, DELETE] }
  matchConditions:
    - name: by-the-controller-at-home
      expression: >-
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:poolfit-controller$') &&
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
  name: poolfit-move-back
spec:
  policyName: poolfit-move-back
  validationActions: [Deny]
