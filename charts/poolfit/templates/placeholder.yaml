apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "poolfit.clusterMetadata" (list . "-placeholder") | nindent 2 }}
value: -5
preemptionPolicy: Never
