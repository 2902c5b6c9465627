# Which model serves. A stream has these series once it has two models.
#
# As in stream.yml, the recording rules drop `instance`, and the last value stands for up to 15
# minutes while partition 0 moves between workers.
groups:
  - name: streamconf-models
    rules:
      - record: name_model:streamconf_model_member:max
        expr: max by (name, model) (streamconf_model_member)
      - record: name_model:streamconf_model_member:held
        expr: last_over_time(name_model:streamconf_model_member:max[15m])
      - record: name_model:streamconf_model_champion:max
        expr: max by (name, model) (streamconf_model_champion)
      - record: name_model:streamconf_model_champion:held
        expr: last_over_time(name_model:streamconf_model_champion:max[15m])

      # The counter catches a change that was undone between two scrapes. The gauge catches one
      # that came before a worker's first scrape, which no counter shows as an increase.
      - alert: StreamconfChampionChanged
        expr: |
          max by (name, model) (name_model:streamconf_model_champion:held == 1) and (
            min_over_time(name_model:streamconf_model_champion:max[1h]) == 0
            or on (name, model) (
              name_model:streamconf_model_champion:held
              and on (name) increase(streamconf_champion_changes_total[1h]) > 0
            )
          )
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.name }}: the champion changed in the last hour, and is now {{ $labels.model }}.
          runbook_url: docs/runbook.md#streamconfchampionchanged

      # A champion that is not pinned is replaced as it leaves the set.
      - alert: StreamconfPinnedChampionWorse
        expr: |
          name_model:streamconf_model_champion:held == 1
          and name_model:streamconf_model_member:held == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.name }}: the pinned champion {{ $labels.model }} is worse than another model.
          runbook_url: docs/runbook.md#streamconfpinnedchampionworse
