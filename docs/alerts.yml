# Example alert rules for `saol serve` and `saol follow --metrics`. Suit the thresholds to your traffic.
groups:
  - name: saol
    rules:
      - alert: SaolDown
        expr: up{job="saol"} == 0 or saol_log_readable == 0
        for: 2m
        annotations:
          summary: The service is down, or cannot read its log.
      - alert: SaolWritesFailing
        expr: sum by (instance) (rate(saol_request_seconds_count{status=~"429|5.."}[5m])) > 0
        for: 5m
        annotations:
          summary: Requests are turned away, because the store fails or too many are waiting.
      - alert: SaolSlowDecisions
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(saol_request_seconds_bucket{route="/decide"}[5m]))) > 0.1
        for: 10m
        annotations:
          summary: One decision in a hundred takes over 100 ms.
      - alert: SaolOutcomesStopped
        expr: increase(saol_rounds_total[1d]) > 0 and increase(saol_outcomes_total[1d]) == 0
        for: 1h
        annotations:
          summary: Decisions go on, but no outcome has come for a day, so nothing is being learned.
      - alert: SaolRewardsStopped
        expr: saol_arm_overdue > 50 or (saol_arm_overdue >= 5 and saol_arm_rewards == 0)
        for: 5m
        annotations:
          summary: "The rewards of the arm {{ $labels.arm }} have stopped, so it is losing its traffic."
      - alert: SaolRecordsRejected
        expr: increase(saol_rejected_total[15m]) > 0
        annotations:
          summary: Records were set aside. `saol rejects` lists them.
      - alert: SaolBehindBestExpert
        expr: saol_recent_regret > 0.2 * abs(saol_recent_loss) and saol_recent_rounds >= 200
        for: 1h
        annotations:
          summary: Of late, one expert alone would have saved over a fifth of the loss.
      - alert: SaolIntervalsTooNarrow
        expr: saol_recent_nominal_coverage - saol_recent_coverage > 0.05 and saol_recent_rounds >= 200
        for: 1h
        annotations:
          summary: The widest interval holds over five points fewer outcomes than it should.
