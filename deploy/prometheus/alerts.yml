# They expect a scrape at least every 30 s, the job name varco, and a region label on each
# target. After a change: promtool test rules alerts_test.yml
groups:
  - name: varco-limits
    rules:
      - alert: VarcoBucketsLow
        expr: >
          sum by (region, limit) (varco_buckets_low + varco_buckets_running_low)
            / sum by (region, limit) (varco_buckets) >= 0.1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the buckets in use under {{ $labels.limit }} are below 10% of capacity, or will be within five minutes."
          action: "See whose with 'varco top {{ $labels.limit }}'. If the demand is real, raise the limit, or give them an override or a grant."

      - record: varco:denied:ratio_5m
        expr: >
          sum by (region, limit) (rate(varco_checks_total{outcome="denied"}[5m]))
            / sum by (region, limit) (rate(varco_checks_total[5m]))
      - record: varco:denied:ratio_1h
        expr: >
          sum by (region, limit) (rate(varco_checks_total{outcome="denied"}[1h]))
            / sum by (region, limit) (rate(varco_checks_total[1h]))

      # Against the hour before, since some limits deny a steady share all day.
      - alert: VarcoDenialSurge
        expr: >
          varco:denied:ratio_5m > 0.05
            and sum by (region, limit) (rate(varco_checks_total{outcome="denied"}[5m])) > 1
            unless varco:denied:ratio_5m < 3 * varco:denied:ratio_1h offset 10m
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.limit }} denies {{ $value | humanizePercentage }} of its checks, over three times its usual share."
          action: "Run 'varco top {{ $labels.limit }}'. A few subjects are a flood, and the limit is working. If it is everyone, see 'varco policy history' and roll back."

  - name: varco-region
    rules:
      - alert: VarcoNoLeader
        expr: max by (region) (varco_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Region {{ $labels.region }} has no leader, so every limit follows on_partition."
          action: "Bring back a majority of the voters, or the network between them. Only if they are gone for good, run 'varco recover' on a survivor."

      # The seconds of one failover stay under this.
      - alert: VarcoServingFromLeases
        expr: sum by (region, instance) (rate(varco_degraded_checks_total[1m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach some owners, and answers {{ $value | humanize }} checks a second from leases."
          action: "Run 'varco status' on it to see whom it cannot reach. Mend that network, or take the node out of the load balancer."

      - alert: VarcoMemberLost
        expr: >
          max by (region, member) (varco_losses_total)
            > max by (region, member) (varco_losses_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} was lost while it owned partitions, which cost their subjects one allowance."
          action: "Look in its log for a crash, a stall or a cut. A planned stop needs SIGTERM, and time to hand over."

      - alert: VarcoRegionLagging
        expr: min by (region, other_region) (varco_region_lag_seconds) > 10
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Region {{ $labels.region }} is {{ $value | humanizeDuration }} behind {{ $labels.other_region }}, so its leases would start from old copies."
          action: "Run 'varco status' in both. If both are well, mend the network between their peer ports."

      - alert: VarcoRegionSilent
        expr: max by (region, other_region) (varco_region_in_touch) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Region {{ $labels.region }} hears nothing from {{ $labels.other_region }}: limits with their home there follow on_partition."
          action: "Bring that region back, or the network to it. If it is gone for good, give its limits another home with 'varco policy apply --force'."

  - name: varco-node
    rules:
      - alert: VarcoNodeDown
        expr: max by (region, instance) (up{job="varco"}) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer, and its region can bear one fault fewer."
          action: "Start it again. If it is gone for good, run 'varco node remove' and add another."

      - alert: VarcoOverflow
        expr: sum by (region, instance) (increase(varco_overflow_draws_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is at --max-buckets: new subjects share overflow buckets, and are denied early."
          action: "Find the limit with most buckets on the dashboard. Raise --max-buckets on every node, or count that limit by something with fewer values."

      - alert: VarcoTableNearlyFull
        expr: max by (region, instance) (varco_table_buckets / varco_table_max_buckets) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its --max-buckets."
          action: "Raise --max-buckets on every node, with the memory for it, before subjects overflow."

      - alert: VarcoChecksFailing
        expr: >
          sum by (region, instance) (rate(varco_decisions_total{result="failed"}[5m]))
            / sum by (region, instance) (rate(varco_decisions_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gives no decision on {{ $value | humanizePercentage }} of its checks, and a gateway may let those through."
          action: "Run 'varco status' on it. If it is ready, it or an owner is overloaded: add nodes."

      - alert: VarcoOverloaded
        expr: sum by (region, instance) (rate(varco_shed_calls_total[1m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has too many checks in flight, and sheds calls, batches first."
          action: "Spread the callers over more nodes. Raise --max-in-flight only if it has processor time to spare."

      - alert: VarcoShedding
        expr: sum by (region, instance) (rate(varco_refusals_total{cause="overload"}[1m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is at a port's limit on connections, open calls or buffered bytes, and refuses more."
          action: "Its log names the limit. Look for a caller that leaks connections; otherwise add nodes."

      - alert: VarcoChecksSlow
        expr: histogram_quantile(0.99, sum by (region, instance, le) (rate(varco_check_seconds_bucket[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One check in a hundred on {{ $labels.instance }} takes over {{ $value | humanizeDuration }}."
          action: "If many wait for a commit, look at the voters' disks or raise that limit's allowance. Otherwise look at the processors."

      - alert: VarcoDiskFailing
        expr: max by (region, instance) (varco_disk_failing) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its data directory."
          action: "Free some space or mend the disk. The node carries on by itself once it can write."

      - alert: VarcoDeltaUnmatched
        expr: max by (region, instance) (varco_deltas_unmatched_total) > 0
        labels: {severity: critical}
        annotations:
          summary: "A delta did not fit its record on {{ $labels.instance }}, which may have forgotten some use of that bucket."
          action: "Report the defect. Unless every node of the region has it, stop this one, move its data directory away, and start it again."

      - alert: VarcoClockSkew
        expr: max by (region, instance) (abs(varco_clock_skew_seconds)) > 0.25
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} off its region's. Past 500ms it owns nothing."
          action: "Mend NTP on that machine."

  - name: varco-warnings
    rules:
      - alert: VarcoWarningsLate
        expr: max by (region) (varco_warnings_oldest_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "A warning to a customer has waited over 15 minutes in region {{ $labels.region }}. After three days it is given up."
          action: "`varco status` names the channel and its last failure. Try the receiver with `varco webhook test`."

      - alert: VarcoWarningsHeldBack
        expr: min by (region) (varco_warnings_room) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Region {{ $labels.region }} has no room for more warnings, so new ones are held back."
          action: "`varco status` says why. Mend the receiver, or take notify off a limit with very many subjects."

  # Only nodes with --kafka-brokers have these metrics.
  - name: varco-kafka
    rules:
      - alert: VarcoTopUpsSkipped
        expr: sum by (region) (increase(varco_kafka_topups_total{outcome=~"invalid|expired"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Region {{ $labels.region }} skipped a top-up that somebody may have paid for."
          action: "Find the message and its fault in the nodes' logs, and send it again corrected."

      - alert: VarcoTopUpsUnread
        expr: max by (region) (varco_kafka_reading) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No node of region {{ $labels.region }} reads top-ups, so they wait in their topic."
          action: "The nodes' logs say why. Mend the brokers, or the way to them."

      - alert: VarcoTopUpsWaiting
        expr: max by (region) (varco_kafka_topups_waiting) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Region {{ $labels.region }} cannot grant a top-up, and those behind it wait too."
          action: "The nodes' logs name the cause. Mend the region, or the way to the limit's home."
