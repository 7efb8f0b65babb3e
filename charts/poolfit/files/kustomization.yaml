# Hands these files to the components prometheus and grafana, since kustomize reads no plain file outside its own folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - alerts.yaml
configMapGenerator:
  - name: poolfit-dashboard
    namespace: poolfit-system
    files: [poolfit.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: { app.kubernetes.io/name: poolfit, grafana_dashboard: "1" }
