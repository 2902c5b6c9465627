route:
  receiver: ticket
  # Not by key or instance: a thousand keys with one fault make one notification.
  group_by: [name, alertname]
  # Long enough for the whole stream's alert to arrive and mute those of its keys.
  group_wait: 2m
  group_interval: 30m
  repeat_interval: 24h
  routes:
    - matchers: ['severity="critical"']
      receiver: page
      group_by: [name]  # one incident for each stream
      group_wait: 30s
      group_interval: 5m
      repeat_interval: 4h
    - matchers: ['severity="info"']
      receiver: nobody

inhibit_rules:
  # When the whole stream has a fault, its keys have it too.
  - source_matchers: ['scope="stream"']
    target_matchers: ['scope="key"']
    equal: [name, alert]
  - source_matchers: ['alertname="StreamconfLabelsUnmatched"']
    target_matchers: ['alertname=~"Streamconf(KeyLabelsStopped|LabelsExpiring|NoLabels)"']
    equal: [name]
  - source_matchers: ['alertname=~"Streamconf(LabelsStopped|NoPredictions)"']
    target_matchers: ['alertname="StreamconfNoLabels"']
    equal: [name]
  - source_matchers: ['alertname="StreamconfNoWorkers"']
    target_matchers: ['alertname=~"Streamconf(WorkerDown|PartitionsUnserved)"']

# Put your own pagerduty_configs, slack_configs or email_configs in place of the webhooks.
receivers:
  - name: page
    webhook_configs:
      - url: http://127.0.0.1:5001/page
        send_resolved: true
  - name: ticket
    webhook_configs:
      - url: http://127.0.0.1:5001/ticket
        send_resolved: true
  - name: nobody  # these alerts show on the dashboard only
