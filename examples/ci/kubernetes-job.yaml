# Runs the evals in four pods, which write one run to a shared volume.
apiVersion: batch/v1
kind: Job
metadata:
  name: evals
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 0 # a failed eval is a result, and must not be tried again
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: evals
          image: registry.example/evals:1 # your module, Go, Git and the agent's CLI
          command: [go, test, -timeout, "0", ./evals/...]
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - {name: SEVRO_SHARD, value: $(INDEX)/4}
            - {name: SEVRO_RUN, value: nightly-1}
            - {name: SEVRO_HOST, value: "claude:MODEL"}
            - {name: SEVRO_RESULTS, value: /results}
            # Bubblewrap cannot start in an ordinary pod. Landlock leaves the network to a NetworkPolicy.
            - {name: SEVRO_SANDBOX, value: landlock}
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: anthropic, key: api-key}
          volumeMounts:
            - {name: results, mountPath: /results}
      volumes:
        - name: results
          persistentVolumeClaim: {claimName: eval-results}
