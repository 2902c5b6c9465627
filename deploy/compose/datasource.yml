apiVersion: 1
datasources:
  - name: Prometheus (streamconf)
    uid: streamconf-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      timeInterval: 15s  # the scrape interval
