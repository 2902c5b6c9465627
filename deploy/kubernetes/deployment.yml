apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamconf
  labels: &worker
    app.kubernetes.io/name: streamconf
    app.kubernetes.io/component: worker
spec:
  replicas: 2  # more than the partitions would stand idle
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: *worker
  template:
    metadata:
      labels: *worker
    spec:
      # Services' variables would start with STREAMCONF_, and could be taken for settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30  # a worker takes up to 25 s for its last snapshot
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *worker
      containers:
        - name: worker
          image: streamconf
          args: [serve, --config, /etc/streamconf/streamconf.toml]
          env:
            - {name: OMP_NUM_THREADS, value: "1"}
            - name: STREAMCONF_SIGNING_KEY  # only for hosted river learners
              valueFrom:
                secretKeyRef: {name: streamconf, key: signing-key, optional: true}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            # No CPU limit: a throttled worker could miss heartbeats and lose its partitions.
            requests: {cpu: "1", memory: 2Gi}
            # Enough to restore one partition that is at its default caps.
            limits: {memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/streamconf, readOnly: true}
            - {name: secrets, mountPath: /var/run/secrets/streamconf, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: streamconf}
        - name: secrets
          secret: {secretName: streamconf, defaultMode: 0440}
        - name: scratch
          emptyDir: {sizeLimit: 256Mi}
