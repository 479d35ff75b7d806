# Makes one plan and carries it out without asking, from where the API server can reach Ballast.
# It needs reader.yaml and mover.yaml, and an image built from the Dockerfile in place of REGISTRY/ballast.
apiVersion: batch/v1
kind: Job
metadata: {name: apply, namespace: ballast}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      serviceAccountName: ballast
      enableServiceLinks: false
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ballast
          image: REGISTRY/ballast
          args: [apply, "kubernetes://", --yes]
          env:
            # The kubelet's port, which a control plane's firewall is likeliest to let through.
            - {name: BALLAST_WEBHOOK, value: ":10250"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
