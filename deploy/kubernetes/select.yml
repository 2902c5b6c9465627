apiVersion: batch/v1
kind: CronJob
metadata:
  name: streamconf-select
  labels: &select
    app.kubernetes.io/name: streamconf
    app.kubernetes.io/component: select
spec:
  schedule: "17 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      activeDeadlineSeconds: 3600
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # Bad data, bad usage, too few rows, or published already: another try would not help.
          - action: FailJob
            onExitCodes: {containerName: select, operator: In, values: [1, 2, 3, 5]}
      template:
        metadata:
          labels: *select
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: select
              image: streamconf
              args:
                - select
                - --config=/etc/streamconf/streamconf.toml
                - --last=24h
                - --method=cvc
                - --out=/tmp/chosen
                - --publish
              env:
                - {name: OMP_NUM_THREADS, value: "2"}
              resources:
                requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 10Gi}
                limits: {memory: 4Gi}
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
              emptyDir: {sizeLimit: 10Gi}  # holds a copy of the records of --last
