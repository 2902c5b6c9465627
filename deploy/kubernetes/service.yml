apiVersion: v1
kind: Service
metadata:
  name: streamconf
  labels: &worker
    app.kubernetes.io/name: streamconf
    app.kubernetes.io/component: worker
spec:
  # Prometheus has to scrape each worker, also one that is not ready.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: *worker
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
