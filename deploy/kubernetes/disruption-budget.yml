apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamconf
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # or an outage of Kafka would block every drain
  selector:
    matchLabels:
      app.kubernetes.io/name: streamconf
      app.kubernetes.io/component: worker
