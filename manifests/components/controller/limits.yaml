# The right to patch pods is also the right to change their images and labels. This takes all that away again.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: poolfit-controller
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE] }
  matchConditions:
    - name: by-the-controller # In any namespace, so that an install that was moved is still held to this.
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:poolfit-controller$')
  variables:
    # As maps, so that fields which Kubernetes adds later are covered too.
    - { name: spec, expression: dyn(object.spec) }
    - { name: oldSpec, expression: dyn(oldObject.spec) }
    - { name: meta, expression: dyn(object.metadata) }
    - { name: oldMeta, expression: dyn(oldObject.metadata) }
    - { name: notes, expression: "object.metadata.?annotations.orValue({})" }
    - { name: oldNotes, expression: "oldObject.metadata.?annotations.orValue({})" }
    - { name: labels, expression: "object.metadata.?labels.orValue({})" }
    - { name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})" }
    - name: mayMove # Only the component move-back grants this right.
      expression: >-
        authorizer.group('').resource('pods').subresource('eviction').namespace(request.namespace).check('create').allowed()
    - name: releases
      expression: >-
        'pod-template-hash' in variables.oldLabels && !('pod-template-hash' in variables.labels) &&
        variables.labels[?'poolfit.dev/moving'].orValue('') == variables.oldLabels['pod-template-hash'] &&
        variables.mayMove
    - name: givesBack
      expression: >-
        'poolfit.dev/moving' in variables.oldLabels && !('poolfit.dev/moving' in variables.labels) &&
        variables.labels[?'pod-template-hash'].orValue('') == variables.oldLabels['poolfit.dev/moving']
  validations:
    - message: poolfit's controller may change nothing in a pod's spec but its tolerations
      expression: >-
        variables.oldSpec.all(k, k in variables.spec) &&
        variables.spec.all(k, k == 'tolerations' || (k in variables.oldSpec && variables.spec[k] == variables.oldSpec[k]))
    - message: poolfit's controller may only add tolerations
      expression: oldObject.spec.?tolerations.orValue([]).all(t, t in object.spec.?tolerations.orValue([]))
    - message: poolfit's controller may change nothing in a pod's metadata but its annotations, labels and owners
      expression: >-
        [variables.meta, variables.oldMeta].all(keys, keys.all(k,
        k in ['annotations', 'labels', 'ownerReferences', 'managedFields', 'generation'] ||
        (k in variables.meta && k in variables.oldMeta && variables.meta[k] == variables.oldMeta[k])))
    - message: poolfit's controller may change labels only to release a pod, to give it back, or to give it a slot
      expression: >-
        [variables.labels, variables.oldLabels].all(keys, keys.all(k,
        variables.labels[?k] == variables.oldLabels[?k] || (k == 'poolfit.dev/slot' && variables.mayMove) ||
        (k in ['pod-template-hash', 'poolfit.dev/moving'] && (variables.givesBack || variables.releases))))
    - message: poolfit's controller may change owners only to release a pod from its ReplicaSet, which stays an owner
      expression: >-
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences || (variables.releases &&
        object.metadata.?ownerReferences.orValue([]).map(o, [o.apiVersion, o.kind, o.name, o.uid]) ==
        oldObject.metadata.ownerReferences.map(o, [o.apiVersion, o.kind, o.name, o.uid]) &&
        object.metadata.ownerReferences.all(o, !o.?controller.orValue(false)) &&
        oldObject.metadata.ownerReferences.all(o, o.kind == 'ReplicaSet' || !o.?controller.orValue(false)))
    - message: poolfit's controller may write only annotations of poolfit.dev and the deletion cost, and remove none
      expression: >-
        variables.oldNotes.all(k, k in variables.notes) &&
        variables.notes.all(k, k.startsWith('poolfit.dev/') || variables.notes[?k] == variables.oldNotes[?k] ||
        (k == 'controller.kubernetes.io/pod-deletion-cost' && variables.mayMove))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: poolfit-controller
spec:
  policyName: poolfit-controller
  validationActions: [Deny]
---
# The components rescue and move-back grant the right to create pods, to try a replacement before a pod is taken away.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: poolfit-dry-runs
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE] }
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:poolfit-controller$')
  validations:
    - message: poolfit's controller may create pods only as a dry run, apart from its placeholders
      expression: request.dryRun || request.userInfo.username.split(':')[2] == request.namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: poolfit-dry-runs
spec:
  policyName: poolfit-dry-runs
  validationActions: [Deny]
---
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
