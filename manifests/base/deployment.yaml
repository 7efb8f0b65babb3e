apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolfit
  namespace: poolfit-system
spec:
  replicas: 2
  minReadySeconds: 5 # Time for a new replica to get into every node's Service rules before an old one leaves.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: poolfit }
  template:
    metadata:
      labels: { app.kubernetes.io/name: poolfit }
    spec:
      serviceAccountName: poolfit
      enableServiceLinks: false # They would set POOLFIT_PORT.
      terminationGracePeriodSeconds: 30
      nodeSelector: { kubernetes.io/os: linux }
      tolerations:
        - { key: CriticalAddonsOnly, operator: Exists } # The system pool may be the only one that never scales to zero.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway # A one-node cluster must work too.
          labelSelector: { matchLabels: { app.kubernetes.io/name: poolfit } }
          matchLabelKeys: [pod-template-hash]
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            # A preference, not a second spread constraint: that would switch off the first on nodes without a zone.
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector: { matchLabels: { app.kubernetes.io/name: poolfit } }
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: poolfit
          image: poolfit:0.4.0
          args:
            - serve
            - --manage-certs
            - --policy=/etc/poolfit/policy/policy.yaml
            - "--host=::" # IPv4 and IPv6.
            - --port=10250 # Besides 443, the one port that a private GKE control plane may reach.
            - --metrics-port=8080
            - --drain-seconds=10
          ports:
            - { name: webhook, containerPort: 10250 }
            - { name: metrics, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 192Mi }
            limits: { memory: 512Mi } # No CPU limit: throttling would delay every pod in a burst.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: policy, mountPath: /etc/poolfit/policy, readOnly: true } # No subPath, which would never update.
            - { name: tmp, mountPath: /tmp } # Only for the metrics that --workers share.
      volumes:
        - name: policy
          configMap: { name: poolfit-policy }
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 16Mi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: poolfit
  namespace: poolfit-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: poolfit }
