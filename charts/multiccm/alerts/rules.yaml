# Prometheus can load this file as it is. The chart replaces the job matcher
# with one for its own release. docs/guides/monitoring.md explains each alert.
groups:
  - name: multiccm
    rules:
      - alert: MulticcmAbsent
        expr: absent(multiccm_shard_leading{job="multiccm"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of multiccm can be scraped.
          description: >-
            Every replica of {{ $labels.job }} is gone or unreadable, so its shards may have
            no Lease holder. Check the pods, and then the targets in Prometheus.

      # The holder may belong to any installation, so the last selector names none.
      - alert: MulticcmNoLeaseHolder
        expr: >-
          max by (namespace, job, shard) (multiccm_shard_leading{job="multiccm"}) == 0
          unless on (shard) multiccm_shard_leading == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica acts for a shard.
          description: >-
            Nobody initialises or deletes the Nodes of shard {{ $labels.shard }}, or updates its
            routes and load balancers. Read the Events of the Lease multiccm-{{ $labels.shard }}.

      - alert: MulticcmDeletionBrakeEngaged
        expr: max by (namespace, job, shard) (multiccm_deletion_brake{job="multiccm"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: So many machines are missing that their Nodes are kept.
          description: >-
            Shard {{ $labels.shard }} deletes no Node as not found. Fix its credentials,
            delete the Nodes by hand, or raise --not-found-limit.

      - alert: MulticcmNodesWaiting
        expr: max by (namespace, job, shard) (multiccm_nodes{job="multiccm", state="waiting"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Nodes are waiting to be initialised.
          description: >-
            {{ $value }} Nodes of shard {{ $labels.shard }} still have the uninitialized taint,
            so ordinary pods cannot run on them. Their Events say why.

      # Standbys count too: one that cannot reach the cloud is no use in a failover.
      - alert: MulticcmBackendFailing
        expr: min by (namespace, job, shard, endpoint) (multiccm_endpoint_up{job="multiccm"}) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A cloud endpoint fails its probes.
          description: >-
            Endpoint {{ $labels.endpoint }} of shard {{ $labels.shard }} is unreachable, rejects a
            replica, or has changed its scope. Read the Events of the Lease multiccm-{{ $labels.shard }}.

      - alert: MulticcmStockCCMExiting
        expr: max by (namespace, job, shard, child) (increase(multiccm_stock_ccm_restarts_total{job="multiccm"}[10m])) >= 3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A vendor's CCM keeps exiting.
          description: >-
            The stock CCM that runs the {{ $labels.child }} of shard {{ $labels.shard }} is restarted
            again and again. Its output is in the leader's log.

      - alert: MulticcmConfigInvalid
        expr: min by (namespace, job, shard) (multiccm_shard_config_valid{job="multiccm"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A shard's configuration is invalid.
          description: >-
            Shard {{ $labels.shard }} is disabled, or runs on an older configuration that a restart
            will lose. Read the ConfigInvalid Event of the Lease multiccm-{{ $labels.shard }}.

      - alert: MulticcmFeatureDisabled
        expr: max by (namespace, job, shard, feature) (multiccm_shard_feature_disabled{job="multiccm"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Bad configuration has turned off a part of a shard.
          description: >-
            Shard {{ $labels.shard }} runs without {{ $labels.feature }}. Read the
            FeatureDisabled Event of the Lease multiccm-{{ $labels.shard }}.

      # A wait that is still normal, and what may be another cluster's, need nobody at once.
      - alert: MulticcmControllerFailing
        expr: >-
          max by (namespace, job, shard, controller)
          (multiccm_problems{job="multiccm", reason!~"Waiting|UnprovenOrphan"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A controller keeps failing for some objects.
          description: >-
            The {{ $labels.controller }} controller of shard {{ $labels.shard }} cannot bring {{ $value }}
            objects into the wanted state. "multiccm status" names them, with the last error.
