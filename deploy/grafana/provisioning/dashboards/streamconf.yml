apiVersion: 1
providers:
  - name: streamconf
    type: file
    options:
      path: /var/lib/grafana/dashboards/streamconf  # put streamconf.json here
