# promtool test rules alerts_test.yml
#
# Each alert is shown to fire, and to stay quiet on its nearest miss.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a plan is foreseen to run low and then does, while few of another limit are
    interval: 1m
    input_series:
      - {series: 'varco_buckets{region="eu", instance="a", limit="plan", left="25-50%"}', values: 4x6 3x6}
      - {series: 'varco_buckets{region="eu", instance="a", limit="plan", left="0-10%"}', values: 0x6 1x6}
      - {series: 'varco_buckets_running_low{region="eu", instance="a", limit="plan"}', values: 0x2 1x3 0x6}
      - {series: 'varco_buckets_low{region="eu", instance="a", limit="plan"}', values: 0x6 1x6}
      - {series: 'varco_buckets{region="eu", instance="a", limit="api", left="0-10%"}', values: 9x12}
      - {series: 'varco_buckets{region="eu", instance="b", limit="api", left="75-100%"}', values: 91x12}
      - {series: 'varco_buckets_running_low{region="eu", instance="a", limit="api"}', values: 0x12}
      - {series: 'varco_buckets_low{region="eu", instance="a", limit="api"}', values: 9x12}
    alert_rule_test:
      - {eval_time: 3m, alertname: VarcoBucketsLow}
      - eval_time: 4m
        alertname: VarcoBucketsLow
        exp_alerts:
          - exp_labels: {region: eu, limit: plan, severity: warning}
            exp_annotations:
              summary: "25% of the buckets in use under plan are below 10% of capacity, or will be within five minutes."
              action: "See whose with 'varco top plan'. If the demand is real, raise the limit, or give them an override or a grant."
      - eval_time: 10m
        alertname: VarcoBucketsLow
        exp_alerts:
          - exp_labels: {region: eu, limit: plan, severity: warning}
            exp_annotations:
              summary: "25% of the buckets in use under plan are below 10% of capacity, or will be within five minutes."
              action: "See whose with 'varco top plan'. If the demand is real, raise the limit, or give them an override or a grant."

  - name: denials surge on one limit and on a new one, are always high on another, and few on the last
    interval: 1m
    input_series:
      - {series: 'varco_checks_total{region="eu", limit="api", outcome="allowed"}', values: 0+5940x70 418800+3000x10}
      - {series: 'varco_checks_total{region="eu", limit="api", outcome="denied"}', values: 0+60x70 7200+3000x10}
      - {series: 'varco_checks_total{region="eu", limit="new", outcome="allowed"}', values: _x70 0+600x10}
      - {series: 'varco_checks_total{region="eu", limit="new", outcome="denied"}', values: _x70 0+200x10}
      - {series: 'varco_checks_total{region="eu", limit="login", outcome="allowed"}', values: 0+600x81}
      - {series: 'varco_checks_total{region="eu", limit="login", outcome="denied"}', values: 0+600x81}
      - {series: 'varco_checks_total{region="eu", limit="rare", outcome="allowed"}', values: 0+6x81}
      - {series: 'varco_checks_total{region="eu", limit="rare", outcome="denied"}', values: 0x70 30+30x10}
    alert_rule_test:
      - {eval_time: 70m, alertname: VarcoDenialSurge}
      - eval_time: 78m
        alertname: VarcoDenialSurge
        exp_alerts:
          - exp_labels: {region: eu, limit: api, severity: warning}
            exp_annotations:
              summary: "api denies 50% of its checks, over three times its usual share."
              action: "Run 'varco top api'. A few subjects are a flood, and the limit is working. If it is everyone, see 'varco policy history' and roll back."
          - exp_labels: {region: eu, limit: new, severity: warning}
            exp_annotations:
              summary: "new denies 25% of its checks, over three times its usual share."
              action: "Run 'varco top new'. A few subjects are a flood, and the limit is working. If it is everyone, see 'varco policy history' and roll back."

  - name: one node without a leader is not the region, nor is one election
    interval: 1m
    input_series:
      - {series: 'varco_has_leader{region="eu", instance="a"}', values: 1 0 1 1 1 0 0}
      - {series: 'varco_has_leader{region="eu", instance="b"}', values: 1 0 0 0 0 0 0}
      - {series: 'varco_has_leader{region="us", instance="c"}', values: 1x6}
    alert_rule_test:
      - {eval_time: 1m, alertname: VarcoNoLeader}
      - {eval_time: 4m, alertname: VarcoNoLeader}
      - eval_time: 6m
        alertname: VarcoNoLeader
        exp_alerts:
          - exp_labels: {region: eu, severity: critical}
            exp_annotations:
              summary: "Region eu has no leader, so every limit follows on_partition."
              action: "Bring back a majority of the voters, or the network between them. Only if they are gone for good, run 'varco recover' on a survivor."

  - name: a failover passes, and a cut does not
    interval: 15s
    input_series:
      - {series: 'varco_degraded_checks_total{region="eu", instance="a"}', values: 0x3 500x30}
      - {series: 'varco_degraded_checks_total{region="eu", instance="b"}', values: 0x20 90+90x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: VarcoServingFromLeases}
      - {eval_time: 5m, alertname: VarcoServingFromLeases}
      - eval_time: 9m
        alertname: VarcoServingFromLeases
        exp_alerts:
          - exp_labels: {region: eu, instance: b, severity: critical}
            exp_annotations:
              summary: "b cannot reach some owners, and answers 6 checks a second from leases."
              action: "Run 'varco status' on it to see whom it cannot reach. Mend that network, or take the node out of the load balancer."

  - name: a loss is news for ten minutes, and a node that learns of an old one is not
    interval: 1m
    input_series:
      - {series: 'varco_losses_total{region="eu", instance="a", member="c"}', values: 1x14 2x20}
      - {series: 'varco_losses_total{region="eu", instance="b", member="c"}', values: 0x11 1x2 2x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: VarcoMemberLost}
      - eval_time: 15m
        alertname: VarcoMemberLost
        exp_alerts:
          - exp_labels: {region: eu, member: c, severity: warning}
            exp_annotations:
              summary: "c was lost while it owned partitions, which cost their subjects one allowance."
              action: "Look in its log for a crash, a stall or a cut. A planned stop needs SIGTERM, and time to hand over."
      - {eval_time: 25m, alertname: VarcoMemberLost}

  - name: a region lags on all its nodes, and another on one
    interval: 1m
    input_series:
      - {series: 'varco_region_lag_seconds{region="eu", instance="a", other_region="us"}', values: 0+60x5}
      - {series: 'varco_region_lag_seconds{region="eu", instance="b", other_region="us"}', values: 0+60x5}
      - {series: 'varco_region_lag_seconds{region="eu", instance="a", other_region="ap"}', values: 0+60x5}
      - {series: 'varco_region_lag_seconds{region="eu", instance="b", other_region="ap"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: VarcoRegionLagging}
      - eval_time: 3m
        alertname: VarcoRegionLagging
        exp_alerts:
          - exp_labels: {region: eu, other_region: us, severity: warning}
            exp_annotations:
              summary: "Region eu is 3m 0s behind us, so its leases would start from old copies."
              action: "Run 'varco status' in both. If both are well, mend the network between their peer ports."

  - name: one node restarts, and another stays down
    interval: 1m
    input_series:
      - {series: 'up{region="eu", instance="a", job="varco"}', values: 1 0 0 1}
      - {series: 'up{region="eu", instance="b", job="varco"}', values: 1 0 0 0}
      - {series: 'up{region="eu", instance="c", job="other"}', values: 0x3}
    alert_rule_test:
      - {eval_time: 2m, alertname: VarcoNodeDown}
      - eval_time: 3m
        alertname: VarcoNodeDown
        exp_alerts:
          - exp_labels: {region: eu, instance: b, severity: warning}
            exp_annotations:
              summary: "b does not answer, and its region can bear one fault fewer."
              action: "Start it again. If it is gone for good, run 'varco node remove' and add another."

  - name: a table fills up, overflows, and stops overflowing
    interval: 1m
    input_series:
      - {series: 'varco_table_max_buckets{region="eu", instance="a"}', values: 100x30}
      - {series: 'varco_table_buckets{region="eu", instance="a"}', values: 80x2 90x12 100x15}
      - {series: 'varco_overflow_draws_total{region="eu", instance="a"}', values: 0x15 7x15}
    alert_rule_test:
      - {eval_time: 12m, alertname: VarcoTableNearlyFull}
      - eval_time: 13m
        alertname: VarcoTableNearlyFull
        exp_alerts:
          - exp_labels: {region: eu, instance: a, severity: warning}
            exp_annotations:
              summary: "a has 90% of its --max-buckets."
              action: "Raise --max-buckets on every node, with the memory for it, before subjects overflow."
      - {eval_time: 15m, alertname: VarcoOverflow}
      - eval_time: 16m
        alertname: VarcoOverflow
        exp_alerts:
          - exp_labels: {region: eu, instance: a, severity: critical}
            exp_annotations:
              summary: "a is at --max-buckets: new subjects share overflow buckets, and are denied early."
              action: "Find the limit with most buckets on the dashboard. Raise --max-buckets on every node, or count that limit by something with fewer values."
      - {eval_time: 22m, alertname: VarcoOverflow}

  - name: checks fail on one node, and hardly on another
    interval: 1m
    input_series:
      - {series: 'varco_decisions_total{region="eu", instance="a", result="allowed"}', values: 0+900x10}
      - {series: 'varco_decisions_total{region="eu", instance="a", result="failed"}', values: 0+100x10}
      - {series: 'varco_decisions_total{region="eu", instance="b", result="allowed"}', values: 0+995x10}
      - {series: 'varco_decisions_total{region="eu", instance="b", result="failed"}', values: 0+5x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: VarcoChecksFailing}
      - eval_time: 8m
        alertname: VarcoChecksFailing
        exp_alerts:
          - exp_labels: {region: eu, instance: a, severity: critical}
            exp_annotations:
              summary: "a gives no decision on 10% of its checks, and a gateway may let those through."
              action: "Run 'varco status' on it. If it is ready, it or an owner is overloaded: add nodes."

  - name: checks are slow on one node, and a very few on another
    interval: 1m
    input_series:
      - {series: 'varco_check_seconds_bucket{region="eu", instance="a", le="0.05"}', values: 0+980x15}
      - {series: 'varco_check_seconds_bucket{region="eu", instance="a", le="0.1"}', values: 0+1000x15}
      - {series: 'varco_check_seconds_bucket{region="eu", instance="a", le="+Inf"}', values: 0+1000x15}
      - {series: 'varco_check_seconds_bucket{region="eu", instance="b", le="0.05"}', values: 0+995x15}
      - {series: 'varco_check_seconds_bucket{region="eu", instance="b", le="0.1"}', values: 0+1000x15}
      - {series: 'varco_check_seconds_bucket{region="eu", instance="b", le="+Inf"}', values: 0+1000x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: VarcoChecksSlow}
      - eval_time: 12m
        alertname: VarcoChecksSlow
        exp_alerts:
          - exp_labels: {region: eu, instance: a, severity: warning}
            exp_annotations:
              summary: "One check in a hundred on a takes over 75ms."
              action: "If many wait for a commit, look at the voters' disks or raise that limit's allowance. Otherwise look at the processors."

  - name: a disk fails, and a clock falls behind
    interval: 1m
    input_series:
      - {series: 'varco_disk_failing{region="eu", instance="a"}', values: 0 1 1 0}
      - {series: 'varco_clock_skew_seconds{region="eu", instance="a"}', values: 0 -0.3 -0.3 -0.3}
      - {series: 'varco_clock_skew_seconds{region="eu", instance="b"}', values: 0.2x3}
    alert_rule_test:
      - eval_time: 2m
        alertname: VarcoDiskFailing
        exp_alerts:
          - exp_labels: {region: eu, instance: a, severity: critical}
            exp_annotations:
              summary: "a cannot write to its data directory."
              action: "Free some space or mend the disk. The node carries on by itself once it can write."
      - {eval_time: 3m, alertname: VarcoDiskFailing}
      - {eval_time: 2m, alertname: VarcoClockSkew}
      - eval_time: 3m
        alertname: VarcoClockSkew
        exp_alerts:
          - exp_labels: {region: eu, instance: a, severity: warning}
            exp_annotations:
              summary: "The clock of a is 300ms off its region's. Past 500ms it owns nothing."
              action: "Mend NTP on that machine."

  - name: a delta does not fit on one node, long ago
    interval: 1m
    input_series:
      - {series: 'varco_deltas_unmatched_total{region="eu", instance="a"}', values: 0 1x60}
      - {series: 'varco_deltas_unmatched_total{region="eu", instance="b"}', values: 0x61}
    alert_rule_test:
      - {eval_time: 0m, alertname: VarcoDeltaUnmatched}
      - eval_time: 60m
        alertname: VarcoDeltaUnmatched
        exp_alerts:
          - exp_labels: {region: eu, instance: a, severity: critical}
            exp_annotations:
              summary: "A delta did not fit its record on a, which may have forgotten some use of that bucket."
              action: "Report the defect. Unless every node of the region has it, stop this one, move its data directory away, and start it again."

  - name: no node hears from a region, and one from another
    interval: 1m
    input_series:
      - {series: 'varco_region_in_touch{region="eu", instance="a", other_region="us"}', values: 1 0x3}
      - {series: 'varco_region_in_touch{region="eu", instance="a", other_region="ap"}', values: 1 0x3}
      - {series: 'varco_region_in_touch{region="eu", instance="b", other_region="ap"}', values: 1x4}
    alert_rule_test:
      - {eval_time: 2m, alertname: VarcoRegionSilent}
      - eval_time: 3m
        alertname: VarcoRegionSilent
        exp_alerts:
          - exp_labels: {region: eu, other_region: us, severity: critical}
            exp_annotations:
              summary: "Region eu hears nothing from us: limits with their home there follow on_partition."
              action: "Bring that region back, or the network to it. If it is gone for good, give its limits another home with 'varco policy apply --force'."

  - name: one node is overloaded for minutes, and another for a moment
    interval: 15s
    input_series:
      - {series: 'varco_shed_calls_total{region="eu", instance="a", class="large_batch"}', values: 0+500x20}
      - {series: 'varco_shed_calls_total{region="eu", instance="b", class="large_batch"}', values: 0x8 900x11}
    alert_rule_test:
      - {eval_time: 2m, alertname: VarcoOverloaded}
      - eval_time: 4m
        alertname: VarcoOverloaded
        exp_alerts:
          - exp_labels: {region: eu, instance: a, severity: critical}
            exp_annotations:
              summary: "a has too many checks in flight, and sheds calls, batches first."
              action: "Spread the callers over more nodes. Raise --max-in-flight only if it has processor time to spare."

  - name: one node sheds load, and another only refuses strangers
    interval: 15s
    input_series:
      - {series: 'varco_refusals_total{region="eu", instance="a", cause="overload"}', values: 0+5x20}
      - {series: 'varco_refusals_total{region="eu", instance="b", cause="access"}', values: 0+5x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: VarcoShedding}
      - eval_time: 4m
        alertname: VarcoShedding
        exp_alerts:
          - exp_labels: {region: eu, instance: a, severity: critical}
            exp_annotations:
              summary: "a is at a port's limit on connections, open calls or buffered bytes, and refuses more."
              action: "Its log names the limit. Look for a caller that leaks connections; otherwise add nodes."

  - name: a receiver is down until the queue of warnings is full
    interval: 1m
    input_series:
      - {series: 'varco_warnings_oldest_seconds{region="eu", instance="a"}', values: 0+60x30}
      - {series: 'varco_warnings_room{region="eu", instance="a"}', values: 25000x19 0x10}
    alert_rule_test:
      - {eval_time: 15m, alertname: VarcoWarningsLate}
      - eval_time: 16m
        alertname: VarcoWarningsLate
        exp_alerts:
          - exp_labels: {region: eu, severity: warning}
            exp_annotations:
              summary: "A warning to a customer has waited over 15 minutes in region eu. After three days it is given up."
              action: "`varco status` names the channel and its last failure. Try the receiver with `varco webhook test`."
      - {eval_time: 24m, alertname: VarcoWarningsHeldBack}
      - eval_time: 25m
        alertname: VarcoWarningsHeldBack
        exp_alerts:
          - exp_labels: {region: eu, severity: warning}
            exp_annotations:
              summary: "Region eu has no room for more warnings, so new ones are held back."
              action: "`varco status` says why. Mend the receiver, or take notify off a limit with very many subjects."

  - name: a top-up is repeated, then one is skipped, then none is read
    interval: 1m
    input_series:
      - {series: 'varco_kafka_topups_total{region="eu", instance="a", outcome="repeated"}', values: 0+1x12}
      - {series: 'varco_kafka_topups_total{region="eu", instance="a", outcome="invalid"}', values: 0x3 1x8}
      - {series: 'varco_kafka_reading{region="eu", instance="a"}', values: 0x12}
      - {series: 'varco_kafka_reading{region="eu", instance="b"}', values: 1x5 0x6}
    alert_rule_test:
      - {eval_time: 3m, alertname: VarcoTopUpsSkipped}
      - eval_time: 4m
        alertname: VarcoTopUpsSkipped
        exp_alerts:
          - exp_labels: {region: eu, severity: warning}
            exp_annotations:
              summary: "Region eu skipped a top-up that somebody may have paid for."
              action: "Find the message and its fault in the nodes' logs, and send it again corrected."
      - {eval_time: 10m, alertname: VarcoTopUpsUnread}
      - eval_time: 11m
        alertname: VarcoTopUpsUnread
        exp_alerts:
          - exp_labels: {region: eu, severity: warning}
            exp_annotations:
              summary: "No node of region eu reads top-ups, so they wait in their topic."
              action: "The nodes' logs say why. Mend the brokers, or the way to them."

  - name: a top-up waits for a moment, then for long
    interval: 1m
    input_series:
      - {series: 'varco_kafka_topups_waiting{region="eu", instance="a"}', values: 1x2 0 1x6}
    alert_rule_test:
      - {eval_time: 8m, alertname: VarcoTopUpsWaiting}
      - eval_time: 9m
        alertname: VarcoTopUpsWaiting
        exp_alerts:
          - exp_labels: {region: eu, severity: warning}
            exp_annotations:
              summary: "Region eu cannot grant a top-up, and those behind it wait too."
              action: "The nodes' logs name the cause. Mend the region, or the way to the limit's home."
