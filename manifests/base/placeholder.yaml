# For the pods with which `poolfit move` and the controller ask an autoscaler for room. The Cluster Autoscaler ignores
# pods under -10, and any ordinary pod takes the place of one under 0.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: poolfit-placeholder
value: -5
preemptionPolicy: Never
