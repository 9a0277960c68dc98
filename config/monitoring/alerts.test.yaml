# For promtool test rules, with the spec of alerts.yaml saved as rules.yaml. Each alert is seen silent and firing.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: the leader goes after 5 minutes, and the standby never takes over
    interval: 1m
    input_series:
      - { series: 'leader_election_master_status{job="caphz",pod="a"}', values: 1x5 0x20 }
      - { series: 'leader_election_master_status{job="caphz",pod="b"}', values: 0x26 }
      - { series: 'leader_election_master_status{job="other"}', values: 1x26 }
    promql_expr_test:
      - { expr: &firing 'sum by (alertname, project, cluster) (ALERTS{alertstate="firing"})', eval_time: 14m }
      - { expr: *firing, eval_time: 17m, exp_samples: [{ labels: '{alertname="CaphzNoLeader"}', value: 1 }] }

  - name: one budget stays low, one dips for a burst, and a low count of a large budget is judged by its share
    interval: 1m
    input_series:
      - &leader { series: 'leader_election_master_status{job="caphz"}', values: 1x90 }
      - { series: 'caphz_hetzner_budget_remaining_requests{project="a/low"}', values: 1000x20 }
      - { series: 'caphz_hetzner_budget_limit_requests{project="a/low"}', values: 7200x20 }
      - { series: 'caphz_hetzner_budget_remaining_requests{project="a/burst"}', values: 360+60x20 }
      - { series: 'caphz_hetzner_budget_limit_requests{project="a/burst"}', values: 3600x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m }
      - expr: *firing
        eval_time: 16m
        exp_samples: [{ labels: '{alertname="CaphzBudgetLow",project="a/low"}', value: 1 }]

  - name: refusals are no outage, and missing replies from the 30th minute on are one
    interval: 1m
    input_series:
      - *leader
      - { series: 'caphz_hetzner_requests_total{result="success"}', values: 0+1x30 30x40 }
      - { series: 'caphz_hetzner_requests_total{result="sold_out"}', values: 0+5x30 150x40 }
      - { series: 'caphz_hetzner_requests_total{result="no_reply"}', values: 0x30 0+5x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 30m }
      - { expr: *firing, eval_time: 60m, exp_samples: [{ labels: '{alertname="CaphzHetznerUnreachable"}', value: 1 }] }

  - name: a cluster whose reason changes is still not ready, and a paused one is left alone
    interval: 1m
    input_series:
      - *leader
      - { series: 'caphz_cluster_status{namespace="a",cluster="bad",reason="SecretNotFound"}', values: 1x8 stale }
      - { series: 'caphz_cluster_status{namespace="a",cluster="bad",reason="TokenInvalid"}', values: _x8 1x12 }
      - { series: 'caphz_cluster_status{namespace="a",cluster="good",reason="Ready"}', values: 1x20 }
      - { series: 'caphz_cluster_status{namespace="a",cluster="moving",reason="Paused"}', values: 1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m }
      - expr: *firing
        eval_time: 16m
        exp_samples: [{ labels: '{alertname="CaphzClusterNotReady",cluster="bad"}', value: 1 }]

  - name: no stock and a wrong key give one alert each, and a long rollout gives none
    interval: 1m
    input_series:
      - *leader
      - { series: 'caphz_machines_waiting_for_stock{namespace="a",cluster="stock"}', values: 2x40 }
      - { series: 'caphz_machines{namespace="a",cluster="stock",reason="WaitingForCapacity"}', values: 2x40 }
      - { series: 'caphz_machines_waiting_for_stock{namespace="a",cluster="key"}', values: 0x40 }
      - { series: 'caphz_machines{namespace="a",cluster="key",reason="SSHKeyNotFound"}', values: 1x40 }
      - { series: 'caphz_machines{namespace="a",cluster="rolling",reason="ServerStarting"}', values: 1x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 29m }
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - { labels: '{alertname="CaphzMachinesWaitingForStock",cluster="stock"}', value: 1 }
          - { labels: '{alertname="CaphzMachinesStuck",cluster="key"}', value: 1 }

  - name: one orphan stays, and one is collected
    interval: 1m
    input_series:
      - *leader
      - { series: 'caphz_orphaned_resources{namespace="a",cluster="leaks",kind="server"}', values: 1x70 }
      - { series: 'caphz_orphaned_resources{namespace="a",cluster="tidy",kind="server"}', values: 1x30 0x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 59m }
      - expr: *firing
        eval_time: 61m
        exp_samples: [{ labels: '{alertname="CaphzOrphanedResources",cluster="leaks"}', value: 1 }]
