# A region of three nodes, for Kubernetes 1.30 or later. It expects a Secret and a
# ConfigMap, both named varco, and your own image: see docs/operations.md.

# What callers use.
apiVersion: v1
kind: Service
metadata:
  name: varco
spec:
  selector: {app.kubernetes.io/name: varco}
  ports:
    - {name: http, port: 8429, targetPort: http}
    - {name: grpc, port: 9429, targetPort: grpc}
---
# How the nodes find each other. None is ready until they have.
apiVersion: v1
kind: Service
metadata:
  name: varco-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: varco}
  ports:
    - {name: peer, port: 7429, targetPort: peer}
    - {name: gossip, port: 7430, targetPort: gossip}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: varco
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: varco}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: varco
spec:
  replicas: 3
  serviceName: varco-peers
  # The founders wait for each other, so in order the first would never be ready.
  podManagementPolicy: Parallel
  # A rollout still takes one pod at a time. This lets each take its partitions back.
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: varco}
  template:
    metadata:
      labels: {app.kubernetes.io/name: varco}
    spec:
      # 5 s of preStop, then a handover of up to 20 s, and 3 s for the calls in flight.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      # Two nodes on one machine would be a majority lost with it.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: varco}
      containers:
        - name: varco
          image: varco
          args: [serve]
          env:
            - {name: VARCO_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: VARCO_ADVERTISE, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: VARCO_BIND, value: 0.0.0.0}
            - {name: VARCO_JOIN, value: varco-peers}
            # These stay as they are when the region grows.
            - {name: VARCO_BOOTSTRAP, value: "varco-0,varco-1,varco-2"}
            - {name: VARCO_DATA_DIR, value: /var/lib/varco}
            - {name: VARCO_SECRET_FILE, value: /run/varco/secret}
            - {name: VARCO_ADMIN_TOKEN_FILE, value: /run/varco/admin-token}
            - {name: VARCO_POLICY, value: /etc/varco/policy.yaml}
            - {name: VARCO_WATCH_POLICY, value: "true"}
          ports:
            - {name: http, containerPort: 8429}
            - {name: grpc, containerPort: 9429}
            - {name: peer, containerPort: 7429}
            - {name: gossip, containerPort: 7430}
            - {name: gossip-udp, containerPort: 7430, protocol: UDP}
          # A node reads its whole snapshot before it answers.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The Service must stop sending calls before the ports close.
            preStop:
              sleep: {seconds: 5}
          # No limit on CPU: a throttled node looks silent to its peers.
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/varco}
            - {name: secrets, mountPath: /run/varco, readOnly: true}
            - {name: policy, mountPath: /etc/varco, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: varco, defaultMode: 0440}
        - name: policy
          configMap: {name: varco}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
