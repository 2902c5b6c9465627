rule_files: [../rules/models.yml]
evaluation_interval: 1m

tests:
  - name: a change of champion shows for an hour
    interval: 1m
    input_series:
      - series: streamconf_model_champion{name="eta", instance="a", partition="0", model="old"}
        values: 1x9 0x70
      - series: streamconf_model_champion{name="eta", instance="a", partition="0", model="new"}
        values: 0x9 1x70
      - series: streamconf_model_member{name="eta", instance="a", partition="0", model="old"}
        values: 1x9 0x70
      - series: streamconf_model_member{name="eta", instance="a", partition="0", model="new"}
        values: 1x80
      - series: streamconf_champion_changes_total{name="eta", instance="a", partition="0"}
        values: 0x9 1x70
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamconfChampionChanged, exp_alerts: []}
      - eval_time: 10m
        alertname: StreamconfChampionChanged
        exp_alerts: &changed
          - exp_labels: {name: eta, model: new, severity: info}
            exp_annotations:
              summary: "eta: the champion changed in the last hour, and is now new."
              runbook_url: docs/runbook.md#streamconfchampionchanged
      - {eval_time: 65m, alertname: StreamconfChampionChanged, exp_alerts: *changed}
      - {eval_time: 71m, alertname: StreamconfChampionChanged, exp_alerts: []}
      - {eval_time: 40m, alertname: StreamconfPinnedChampionWorse, exp_alerts: []}

  - name: a change that is undone between two scrapes counts
    interval: 1m
    input_series:
      - series: streamconf_model_champion{name="eta", instance="a", partition="0", model="new"}
        values: 1x20
      - series: streamconf_champion_changes_total{name="eta", instance="a", partition="0"}
        values: 0x9 2x10
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamconfChampionChanged, exp_alerts: *changed}

  - name: a change made by a new worker before its first scrape counts
    interval: 1m
    input_series:
      - series: streamconf_model_champion{name="eta", instance="a", partition="0", model="new"}
        values: 0x5 stale
      - series: streamconf_model_champion{name="eta", instance="b", partition="0", model="new"}
        values: _x10 1x10
      - series: streamconf_champion_changes_total{name="eta", instance="b", partition="0"}
        values: _x10 1x10
    alert_rule_test:
      - {eval_time: 12m, alertname: StreamconfChampionChanged, exp_alerts: *changed}

  - name: a pinned champion is outside the set, while its partition moves and until it returns
    interval: 1m
    input_series:
      - series: streamconf_model_champion{name="eta", instance="a", partition="0", model="old"}
        values: 1x29 stale
      - series: streamconf_model_member{name="eta", instance="a", partition="0", model="old"}
        values: 1x9 0x19 stale
      - series: streamconf_champion_changes_total{name="eta", instance="a", partition="0"}
        values: 3x29 stale
      - series: streamconf_model_champion{name="eta", instance="b", partition="0", model="old"}
        values: _x40 1x20
      - series: streamconf_model_member{name="eta", instance="b", partition="0", model="old"}
        values: _x40 0x9 1x10
      - series: streamconf_champion_changes_total{name="eta", instance="b", partition="0"}
        values: _x40 3x20
    alert_rule_test:
      - {eval_time: 24m, alertname: StreamconfPinnedChampionWorse, exp_alerts: []}
      - eval_time: 25m
        alertname: StreamconfPinnedChampionWorse
        exp_alerts: &worse
          - exp_labels: {name: eta, model: old, severity: warning}
            exp_annotations:
              summary: "eta: the pinned champion old is worse than another model."
              runbook_url: docs/runbook.md#streamconfpinnedchampionworse
      - {eval_time: 38m, alertname: StreamconfPinnedChampionWorse, exp_alerts: *worse}
      - {eval_time: 45m, alertname: StreamconfPinnedChampionWorse, exp_alerts: *worse}
      - {eval_time: 45m, alertname: StreamconfChampionChanged, exp_alerts: []}
      - {eval_time: 50m, alertname: StreamconfPinnedChampionWorse, exp_alerts: []}
