# RBAC can grant the right to delete only for all pods. This keeps it to those that have an owner and no node,
# and to the controller's own placeholders in its own namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: poolfit-rescue
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE] }
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:poolfit-controller$')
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
  name: poolfit-rescue
spec:
  policyName: poolfit-rescue
  validationActions: [Deny]
