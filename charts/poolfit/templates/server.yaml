{{- $name := include "poolfit.name" . }}
{{- $managed := eq .Values.certificate.mode "managed" }}
{{- if eq (int .Values.port) (int .Values.metricsPort) }}{{ fail "port and metricsPort must differ" }}{{ end }}
{{- if and .Values.hostNetwork (eq (int .Values.port) 10250) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's: set port to another" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "poolfit.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas | default (ternary 3 2 (.Values.failClosed | default false)) }}
  minReadySeconds: 5
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: poolfit }
  template:
    metadata:
      labels: { app.kubernetes.io/name: poolfit }
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 30
      {{- include "poolfit.pod" . | nindent 6 }}
      {{- if .Values.failClosed }}
      priorityClassName: {{ $name }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: poolfit } }
          matchLabelKeys: [pod-template-hash]
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector: { matchLabels: { app.kubernetes.io/name: poolfit } }
      containers:
        - name: poolfit
          {{- include "poolfit.container" . | nindent 10 }}
          args:
            - serve
            {{- if $managed }}
            - --manage-certs
            {{- else }}
            - --tls-cert=/etc/poolfit/tls/tls.crt
            - --tls-key=/etc/poolfit/tls/tls.key
            {{- end }}
            - --policy=/etc/poolfit/policy/policy.yaml
            - "--host=::"
            - --port={{ .Values.port }}
            - --metrics-port={{ .Values.metricsPort }}
            - --drain-seconds=10
            - --namespace={{ .Release.Namespace }}
            - --service={{ $name }}
            - --secret={{ $name }}-tls
            - --webhook-config={{ $name }}
          ports:
            - { name: webhook, containerPort: {{ .Values.port }} }
            - { name: metrics, containerPort: {{ .Values.metricsPort }} }
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - { name: policy, mountPath: /etc/poolfit/policy, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- if not $managed }}
            - { name: tls, mountPath: /etc/poolfit/tls, readOnly: true }
            {{- end }}
      volumes:
        - name: policy
          configMap: { name: {{ $name }}-policy }
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 16Mi }
        {{- if not $managed }}
        - name: tls
          secret: { secretName: {{ $name }}-tls }
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "poolfit.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: poolfit }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "poolfit.metadata" (list . "") | nindent 2 }}
spec:
  selector: { app.kubernetes.io/name: poolfit }
  ports:
    - { name: webhook, port: 443, targetPort: webhook }
{{- if .Values.failClosed }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "poolfit.clusterMetadata" (list . "") | nindent 2 }}
value: 1000000000
description: No other pod can start without poolfit, so it must get a node first.
{{- end }}
