apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolfit-controller
  namespace: poolfit-system
  labels: { app.kubernetes.io/name: poolfit-controller }
spec:
  replicas: 2 # One may be on the very node that a stock-out has just taken away.
  selector:
    matchLabels: { app.kubernetes.io/name: poolfit-controller }
  template:
    metadata:
      labels: { app.kubernetes.io/name: poolfit-controller }
    spec:
      serviceAccountName: poolfit-controller
      enableServiceLinks: false
      nodeSelector: { kubernetes.io/os: linux }
      tolerations:
        - { key: CriticalAddonsOnly, operator: Exists }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: poolfit-controller } }
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: controller
          image: poolfit:0.4.0
          args: [controller, --policy=/etc/poolfit/policy/policy.yaml, "--host=::", --metrics-port=8080]
          ports:
            - { name: metrics, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 20m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: policy, mountPath: /etc/poolfit/policy, readOnly: true }
      volumes:
        - name: policy
          configMap: { name: poolfit-policy }
