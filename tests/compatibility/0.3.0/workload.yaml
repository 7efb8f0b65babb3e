apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 2
  template:
    metadata: { labels: { poolfit.dev/tier: small } }
    spec: { containers: [{ name: web, image: example.com/web }] }
