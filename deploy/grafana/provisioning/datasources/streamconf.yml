# Leave this file out if Grafana knows your Prometheus already.
apiVersion: 1
datasources:
  - name: Prometheus (streamconf)
    uid: streamconf-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 15s  # the scrape interval
